"""Runscore's Python SDK: `Client` sends an agent's events, and `runscore.evaluator` scores them."""

from runscore.client import Client
from runscore.run import Run, ToolCall
from runscore_contracts import __version__

__all__ = ["Client", "Run", "ToolCall", "__version__"]
