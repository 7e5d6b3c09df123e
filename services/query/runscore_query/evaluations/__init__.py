"""Evaluations, and the jobs that lead to them."""
