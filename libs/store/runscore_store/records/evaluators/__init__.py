"""Evaluators: their settings, what has been learnt of them, and the failures that wait for them to be well."""
