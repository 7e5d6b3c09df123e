"""Evaluations and their scores."""
