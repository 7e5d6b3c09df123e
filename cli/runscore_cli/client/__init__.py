"""The commands that talk to a running Runscore over HTTP."""
