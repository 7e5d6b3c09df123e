"""Real servers, a misbehaving evaluator, and ways to run Runscore against them."""
