"""Turns what a handler returns into what goes on the wire."""

from typing import Any

from runscore_contracts.evaluator import EvalResponse, EvaluatorConfig, JobPending


class EvaluationError(Exception):
    """Raise this to end the evaluation as `error`, with this message and no retry."""

    def __init__(self, message: object = "", *, evaluator_version: str | None = None) -> None:
        super().__init__(message)
        self.evaluator_version = evaluator_version


class RetryLater(Exception):
    """Raise this to have Runscore try again, after `seconds` at the least. The message is shown with the job."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


def result_as_json(answer: object, polled_id: str | None = None) -> dict[str, Any]:
    match answer:
        case EvalResponse():
            return {"status": "done", **answer.model_dump(exclude_none=True)}
        case JobPending():
            return {"status": "pending", **answer.model_dump(exclude_none=True)}
        case {"status": "done"}:
            return result_as_json(EvalResponse.model_validate(answer))
        case {"status": "pending", **fields}:
            return result_as_json(JobPending.model_validate({"job_id": polled_id, **fields}))
        case {"status": "error", "error": str(error), **fields} if error:
            version = fields.get("evaluator_version")
            return {"status": "error", "error": error} | ({"evaluator_version": version} if version else {})
    raise TypeError(
        "a handler returns an EvalResponse, a JobPending, or a dict whose `status` is done, pending,"
        f" or error with an `error` text; this one returned {type(answer).__name__}"
    )


def config_as_json(answer: object) -> dict[str, Any]:
    return EvaluatorConfig.model_validate(answer).model_dump(exclude_none=True)
