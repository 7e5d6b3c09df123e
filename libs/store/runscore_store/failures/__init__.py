"""Failure groups. Which sessions have each is in the sessions' own rows."""
