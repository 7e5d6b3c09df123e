"""Breakdowns, explanations and spend, over a slice of sessions."""
