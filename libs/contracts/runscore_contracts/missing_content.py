"""Names the ways in which a run can lack its content, each with its cause and its cure, and finds them in an event."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from runscore_contracts import usage
from runscore_contracts.conversation.messages import Fields, parsed_if_json
from runscore_contracts.conversation.reader import REPLY_FIELDS
from runscore_contracts.conversation.turns import TITLE_PURPOSE
from runscore_contracts.jsontext import without_nul

MOST_UNREAD_NAMES = 8
_LONGEST_NAME = 100
_DEEPEST = 8
# Four words in a row are prose. So are a dozen letters of a script that may be written without spaces.
_PROSE = re.compile(r"(?:[^\W\d]\S{0,30} ){3}\w|[\u0e00-\ud7ff]{12}")
_SEARCHED_CHARACTERS = 2000
# Instrumentations send these with the capture of content off too.
_NO_PART_OF_THE_TALK = re.compile(
    "tool|function|schema|description|param|header|user_agent|url|error|exception|stack|metadata|logfire",
    re.IGNORECASE,
)
_OUR_FIELDS = ("session_id", "agent_id", "environment", "model", "stop_reason", "content_left_out")


class ContentGap(NamedTuple):
    label: str
    cause: str
    cure: str

    @property
    def advice(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}. {self.cure}"


NO_WORDS = ContentGap(
    "no words",
    "model calls were traced without their messages",
    "Turn on the instrumentation's capture of content (often OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT),"
    " and export its logs too.",
)
NO_WORDS_IN_EVENTS = ContentGap(
    "no words",
    "model responses were sent with output tokens and without their words",
    "Give each model_response its `content`, or the agent_end a `summary`.",
)
ATTRIBUTES_DROPPED = ContentGap(
    "cut",
    "the sender dropped attributes, so words or tokens may be missing",
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the agent.",
)
NO_MODEL_CALLS = ContentGap(
    "no model calls",
    "the run was traced without any model call",
    "Instrument the model's client too, with openinference-instrumentation-openai for example."
    " If the calls are among the run's other spans, give those gen_ai.operation.name.",
)


def gap_for_missing_words(unread_names: Iterable[str], *, is_traced: bool) -> ContentGap:
    """Tells words that were never sent from words that came under names which Runscore does not read."""
    if not (names := ", ".join(sorted(set(unread_names))[:MOST_UNREAD_NAMES])):
        return NO_WORDS if is_traced else NO_WORDS_IN_EVENTS
    cure = (
        "The capture of content is on. Send the messages as gen_ai.input.messages and gen_ai.output.messages,"
        " by renaming the attributes in the agent or in a Collector."
    )
    cause = f"model calls have text that Runscore cannot read, in {names}"
    return ContentGap("unread words", cause, cure if is_traced else NO_WORDS_IN_EVENTS.cure)


def has_reply_text(event_type: str, payload: Fields) -> bool:
    if event_type == "model_response":
        return bool(payload.get("content")) and payload.get("purpose") != TITLE_PURPOSE
    return event_type == "agent_end" and bool(payload.get("summary"))


def is_silent_response(payload: Fields) -> bool:
    """Returns whether a `model_response` counts tokens that the model spoke, and shows nothing that it said.

    An empty `content` is not silence, because it says that the model's reply was empty.
    """
    if any(payload.get(name) is not None for name in REPLY_FIELDS):
        return False
    used = usage.read_usage({name: value for name, value in payload.items() if "token" in name.lower()})
    for name, value in payload.items():
        if name.startswith("usage") and isinstance(value, dict):
            used |= usage.read_usage(value)
    return bool(used.get(usage.OUTPUT, 0) > used.get(usage.REASONING, 0))


def unread_text_names(payload: Fields) -> set[str]:
    """Returns the names under which a `model_response` without words has prose, or its span had."""
    unread = {name: value for name, value in payload.items() if name not in _OUR_FIELDS}
    if isinstance(attributes := unread.pop("attributes", None), dict):
        unread |= attributes
    if isinstance(span_events := unread.pop("span_events", None), list):
        for event in span_events:
            unread |= (
                {name: event[name] for name in event if name != "name"} if isinstance(event, dict) else {}
            )
    return {
        without_nul(re.sub(r"\.\d+\b", ".*", name))[:_LONGEST_NAME]
        for name, value in unread.items()
        if not _NO_PART_OF_THE_TALK.search(name) and _has_prose(parsed_if_json(value))
    }


def _has_prose(value: Any, depth: int = 0) -> bool:
    if isinstance(value, str):
        return bool(_PROSE.search(value, endpos=_SEARCHED_CHARACTERS))
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if not _NO_PART_OF_THE_TALK.search(name)]
    return isinstance(value, list) and depth < _DEEPEST and any(_has_prose(one, depth + 1) for one in value)
