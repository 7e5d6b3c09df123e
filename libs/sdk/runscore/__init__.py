"""Runscore's Python SDK. Evaluators are written with `runscore.evaluator`."""

from runscore_contracts import __version__

__all__ = ["__version__"]
