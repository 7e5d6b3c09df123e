"""What Runscore's parts and its users agree on: wire models, limits and states. No I/O."""

__version__ = "0.1.0"
