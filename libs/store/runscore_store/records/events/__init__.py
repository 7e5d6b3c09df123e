"""Events, as they were sent."""
