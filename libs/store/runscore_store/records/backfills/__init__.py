"""Backfills: a fixed list of sessions, which are given jobs a few at a time."""
