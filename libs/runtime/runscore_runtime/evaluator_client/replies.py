"""What an evaluator's reply means."""

import reprlib
from typing import Any
from urllib.parse import quote

from runscore_contracts.states import EvaluationStatus, Trouble
from runscore_contracts.times import parse_retry_after_secs
from runscore_domain.errors import ProtocolError
from runscore_domain.next_step import Outcome, Pending, Result, Transient, failure
from runscore_runtime.evaluator_client.client import Reply

_MAX_JOB_ID_BYTES = 2048


def classify(reply: Reply, polled_id: str | None) -> Outcome:
    is_forgotten = polled_id is not None and reply.status == 404
    trouble = Trouble.JOB_FORGOTTEN if is_forgotten else Trouble.from_status(reply.status)
    if reply.status >= 500 or reply.status == 429:
        return Transient(reply.describe_refusal(), parse_retry_after_secs(reply.retry_after or ""), trouble)
    if not reply.is_success:
        return failure(reply.describe_refusal(), trouble)
    version = None
    try:
        fields = reply.json_object()
        version = _optional_str(_optional_field(fields, "evaluator_version", "text", str, int, float))
        return _read_result(fields, polled_id, version)
    except ProtocolError as error:
        return failure(f"protocol error: {error}", trouble, version)


def _read_result(fields: dict[str, Any], polled_id: str | None, version: str | None) -> Result | Pending:
    match fields.get("status"):
        case "done":
            return Result(
                EvaluationStatus.DONE,
                scores=_optional_field(fields, "scores", "an object", dict),
                reasoning=_optional_field(fields, "reasoning", "an object", dict),
                summary=_optional_field(fields, "summary", "text", str),
                evaluator_version=version,
            )
        case "pending":
            remote_id = _encoded_job_id(fields) or polled_id
            if remote_id is None:
                raise ProtocolError("`pending` needs a `job_id`")
            return Pending(remote_id, _optional_field(fields, "next_poll_secs", "a number", int, float))
        case "error":
            error = _optional_field(fields, "error", "text", str)
            if not error:
                raise ProtocolError("`error` needs an `error` that says why")
            return failure(error, Trouble.FAILING, version)
        case None:
            raise ProtocolError("the reply has no `status`")
        case other:
            raise ProtocolError(f"`status` is {reprlib.repr(other)}, not done, pending or error")


def _optional_field(fields: dict[str, Any], name: str, expected: str, *kinds: type) -> Any:
    value = fields.get(name)
    if value is not None and type(value) not in kinds:
        raise ProtocolError(f"`{name}` must be {expected}")
    return value


def _optional_str(value: object) -> str | None:
    return None if value is None else str(value)


def _encoded_job_id(fields: dict[str, Any]) -> str:
    job_id = _optional_str(_optional_field(fields, "job_id", "text", str, int)) or ""
    if len(job_id.encode()) > _MAX_JOB_ID_BYTES:
        raise ProtocolError(f"`job_id` is over the limit of {_MAX_JOB_ID_BYTES} bytes")
    # Unescaped, the ids `.` and `..` would be read as steps in the URL's path.
    return job_id.replace(".", "%2E") if job_id in (".", "..") else quote(job_id, safe="")
