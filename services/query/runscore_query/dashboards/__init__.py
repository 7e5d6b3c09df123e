"""Saved views of the scores, and their alerts."""
