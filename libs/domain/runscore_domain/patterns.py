"""Finds the failures that no single event shows: a loop, and a call that got no result."""

import re
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from runscore_contracts.causes import FailureKind
from runscore_contracts.conversation.steps import EventMark, pair_events_into_steps
from runscore_domain.failures import FailureSignature, pattern_signature
from runscore_domain.redaction.kinds import ANY_MASK

_REPEATS = 3
_AMONG_THE_LAST = 6
_NEW_TURN = ("agent_start", "human_input")
_HOLDS_AN_OBJECT = re.compile(rb'"?[\[{]')
_HOLDS_A_MASK = re.compile(ANY_MASK.encode())

_decode = msgspec.json.Decoder().decode
_encode_with_sorted_keys = msgspec.json.Encoder(order="sorted").encode

TOOL_EVENTS = ("tool_use", "tool_result")
EVENT_TYPES = (*TOOL_EVENTS, *_NEW_TURN, "model_request")
"""Failure patterns are found from events of these types."""


def tool_value_checksum(value: bytes | memoryview) -> int:
    """Returns a checksum of a tool call's input or result, in which the order of keys and the spacing do not count.

    The checksum fits a 32-bit column.
    """
    if _HOLDS_AN_OBJECT.match(value):
        with suppress(msgspec.MsgspecError, RecursionError):
            decoded = _decode(value)
            # Models give a call's arguments as JSON within a string.
            value = _encode_with_sorted_keys(_decode(decoded) if isinstance(decoded, str) else decoded)
    return zlib.crc32(value) - 2**31


def tool_input_checksum(value: bytes | memoryview) -> int | None:
    """Returns None for an input with a mask in it, because calls that look alike may then have differed."""
    return None if _HOLDS_A_MASK.search(value) else tool_value_checksum(value)


def may_have_failure_patterns(uses: int, results: int) -> bool:
    return uses >= _REPEATS or uses > results


def find_failure_patterns(
    marks: Sequence[EventMark], gists: Mapping[int, int | None]
) -> Iterator[tuple[FailureSignature, EventMark]]:
    """`marks` must be in the order of the transcript, and `gists` maps each mark's id to its checksum."""
    latest: defaultdict[str, deque[object]] = defaultdict(lambda: deque(maxlen=_AMONG_THE_LAST))
    was_just_asked: set[str] = set()
    for step in pair_events_into_steps(marks):
        first = step.marks[0]
        kind, agent = first.event_type, first.agent_id
        if kind == "model_request":
            # A model that called no tool has answered, so its next request is of another turn.
            if agent in was_just_asked:
                latest.pop(agent, None)
            was_just_asked.add(agent)
            continue
        was_just_asked.discard(agent)
        if kind in _NEW_TURN:
            latest.pop(agent, None)
        elif kind == "tool_use":
            name, result, calls = step.name, step.result, latest[agent]
            if result is None and not step.is_error:
                yield pattern_signature(FailureKind.UNANSWERED_CALL, name), first
            call = name, gists[first.id], result and gists[result.id]
            calls.append(call)
            # Calls whose input was not recorded cannot be told apart.
            if gists[first.id] is not None and calls.count(call) >= _REPEATS:
                yield pattern_signature(FailureKind.LOOP, name), first
