"""Tells whether a span failed, or only paused. A tool often fails without its span's status saying so."""

import re
from typing import Any

from runscore_contracts.conversation.messages import Fields, first_present_value
from runscore_contracts.summaries import spoken_text
from runscore_ingest.otlp.attribute_meanings import Meaning, meaning_of_name
from runscore_ingest.otlp.wire import Span

# Frameworks raise these to wait for a person, or to pass control on.
_PAUSE = re.compile(
    r"(?:[\w.]+\.)?(?:GraphInterrupt|NodeInterrupt|GraphBubbleUp|ParentCommand|ApprovalRequired|CallDeferred)\b"
    r"|[(\[]Interrupt\("
)
# A shell tool puts a few lines of its own before the command's output.
_EXIT_LINE = re.compile(
    r"(?:(?!Output:)[\w ]+: .*\n){0,4}(?:Process exited with code|Exit code:?) (-?\d+)$",
    re.IGNORECASE | re.MULTILINE,
)
_FIELDS_OF_AN_ERROR = {"error", "message", "code", "status", "success", "ok", "type", "details"}


def _last_exception(span: Span) -> Fields:
    return next((event for event in reversed(span.events) if event["name"] == "exception"), {})


def _has_error_status(span: Span) -> bool:
    return span.failure is not None or bool(span.attributes.get("error.type"))


def is_paused(span: Span) -> bool:
    if not _has_error_status(span):
        return False
    signs = span.attributes.get("error.type"), _last_exception(span).get("exception.type"), span.failure
    return any(_PAUSE.match(str(sign)) for sign in signs)


def span_failure_fields(span: Span) -> Fields:
    if not _has_error_status(span):
        return {}
    if is_paused(span):
        return {"paused": True}
    exception = _last_exception(span)
    kind = span.attributes.get("error.type") or exception.get("exception.type")
    return {
        "error": span.failure or exception.get("exception.message") or kind or "failed",
        "error_type": kind,
    }


def tool_failure_reason(attributes: Fields, output: Any) -> str | None:
    """Returns None unless the tool's attributes or its output say that it failed."""
    if not (_has_failure_flag(attributes) or _is_failed_output(output)):
        return None
    fields = attributes | output if isinstance(output, dict) else attributes
    reasons = (fields.get(name) for name in ("error", "error_message", "stderr"))
    stated = next((one for one in reasons if isinstance(one, str) and one.lower() not in ("", "true")), None)
    if isinstance(output, dict):
        output = first_present_value(output, "message", "output") or output
    return stated or spoken_text(output) or "failed"


def _has_failure_flag(fields: Fields) -> bool:
    for name, value in fields.items():
        match meaning_of_name(name):
            case Meaning.IS_FAILURE if str(value).lower() == "true":
                return True
            case Meaning.IS_SUCCESS if str(value).lower() == "false":
                return True
            case Meaning.EXIT_CODE if type(value) is int and value != 0:
                return True
    return False


def _is_failed_output(output: Any) -> bool:
    """A record that a tool has looked up may itself be of something that failed, which is no failure of the tool."""
    if isinstance(output, str):
        exited = _EXIT_LINE.match(output[:1000])
        return bool(exited and exited[1] != "0")
    if not isinstance(output, dict):
        return False
    if output.get("isError") is True or output.get("is_error") is True:
        return True
    if output.keys() <= {*_FIELDS_OF_AN_ERROR, "error_message", "content"}:
        return bool(output.get("error")) or output.get("status") == "error"
    is_a_commands = not output.keys().isdisjoint(("output", "stdout", "stderr"))
    metadata = output.get("metadata")
    return is_a_commands and _has_failure_flag(output | metadata if isinstance(metadata, dict) else output)
