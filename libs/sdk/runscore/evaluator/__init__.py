"""The kit for writing an evaluator: the HTTP service that Runscore posts transcripts to."""

from runscore.evaluator.answers import EvaluationError, RetryLater
from runscore.evaluator.app import Evaluator
from runscore_contracts import __version__
from runscore_contracts.evaluator import AgentEvent, EvalRequest, EvalResponse, EvaluatorConfig, JobPending

__all__ = [
    "AgentEvent",
    "EvalRequest",
    "EvalResponse",
    "EvaluationError",
    "Evaluator",
    "EvaluatorConfig",
    "JobPending",
    "RetryLater",
    "__version__",
]
