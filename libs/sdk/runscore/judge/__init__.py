"""The ready judge behind `runscore judge`: an evaluator that asks a language model about a rubric."""
