"""What the scheduler has yet to look at, and where each evaluator stands with each session."""
