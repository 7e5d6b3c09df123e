"""`runscore up`: the whole system on one machine, with private servers where none is given."""
