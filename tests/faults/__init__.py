"""Runs Runscore as real processes under load, breaks things, and checks its promise. See `scripts/faults`."""
