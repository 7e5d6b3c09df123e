"""Scoring a slice of sessions again."""
