"""The evaluations in flight."""
