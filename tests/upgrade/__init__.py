"""What a release stored, and the tests that every later release must pass on it. The data is simulated."""
