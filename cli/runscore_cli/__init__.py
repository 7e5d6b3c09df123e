"""The `runscore` command."""
