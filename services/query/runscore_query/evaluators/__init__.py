"""How the evaluator and the pipeline are doing."""
