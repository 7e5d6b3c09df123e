"""Runscore's Python SDK: `Client` sends an agent's events, `evaluator` scores them, and `Api` does the rest."""

from typing import TYPE_CHECKING

from runscore.client import Client
from runscore.run import Run, ToolCall
from runscore_contracts import __version__

__all__ = ["Api", "Client", "Run", "ToolCall", "__version__"]

if TYPE_CHECKING:
    from runscore.api import Api
else:

    def __getattr__(name: str) -> type:
        """Imports `Api` when it is first used, so that an agent that only sends events never loads pydantic."""
        if name != "Api":
            raise AttributeError(f"module 'runscore' has no attribute {name!r}")
        from runscore.api import Api

        return Api
