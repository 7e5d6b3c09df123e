"""Reads a run's events as the conversation that they tell. The pages, the judge and evaluators share it."""
