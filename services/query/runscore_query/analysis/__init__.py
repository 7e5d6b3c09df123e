"""Aggregates and comparisons."""
