"""Evaluators, and what the scheduler has learnt of them."""
