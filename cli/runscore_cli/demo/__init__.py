"""`runscore demo`: the whole system, scoring simulated runs."""
