"""Sessions: what their events add up to."""
