"""The judge: an evaluator that asks a language model about a rubric. Dispatchers and `runscore judge` both run it."""
