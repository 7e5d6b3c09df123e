"""Calls to an evaluator, and what its replies mean."""
