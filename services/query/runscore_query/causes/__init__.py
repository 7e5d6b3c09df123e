"""Breakdowns, explanations and spend."""
