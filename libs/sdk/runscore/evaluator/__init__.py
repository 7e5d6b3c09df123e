"""The kit for writing an evaluator: the HTTP service that Runscore posts transcripts to."""

from runscore.evaluator.answers import EvaluationError, RetryLater
from runscore.evaluator.app import Evaluator
from runscore_contracts import __version__
from runscore_contracts.conversation.attachments import Attachment
from runscore_contracts.conversation.turns import Conversation, ToolCall, Turn
from runscore_contracts.evaluator import AgentEvent, EvalRequest, EvalResponse, EvaluatorConfig, JobPending

__all__ = [
    "AgentEvent",
    "Attachment",
    "Conversation",
    "EvalRequest",
    "EvalResponse",
    "EvaluationError",
    "Evaluator",
    "EvaluatorConfig",
    "JobPending",
    "RetryLater",
    "ToolCall",
    "Turn",
    "__version__",
]
