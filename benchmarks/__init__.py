"""Measures Runscore on loopback, each figure beside a baseline from the same run. See docs/reference/performance.md."""
