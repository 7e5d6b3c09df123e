"""The failures that no one event shows: a loop, and a call that got no result."""

import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from runscore_contracts.causes import FailureKind
from runscore_contracts.conversation.steps import Mark, pair
from runscore_domain.failures import Signature, pattern

_REPEATS = 3
_AMONG_THE_LAST = 6
_NEW_TURN = ("agent_start", "human_input")

TOOL_EVENTS = ("tool_use", "tool_result")
EVENT_TYPES = (*TOOL_EVENTS, *_NEW_TURN, "model_request")
"""Those that `find` needs."""


def gist_of(value: bytes | memoryview) -> int:
    """Of a call's input or its result. It fits a 32-bit column."""
    return zlib.crc32(value) - 2**31


def may_have_any(uses: int, results: int) -> bool:
    return uses >= _REPEATS or uses > results


def find(marks: Sequence[Mark], gists: Mapping[int, int | None]) -> Iterator[tuple[Signature, Mark]]:
    """`marks` are in the order of the transcript, and `gists` go by their ids."""
    latest: defaultdict[str, deque[object]] = defaultdict(lambda: deque(maxlen=_AMONG_THE_LAST))
    was_just_asked: set[str] = set()
    for step in pair(marks):
        first, calls = step.first, latest[step.first.agent_id]
        is_a_request = first.event_type == "model_request"
        # A model that called no tool has answered, so its next request is of another turn.
        if step.kind in _NEW_TURN or (is_a_request and first.agent_id in was_just_asked):
            calls.clear()
        (was_just_asked.add if is_a_request else was_just_asked.discard)(first.agent_id)
        if first.event_type == "tool_use":
            if step.result is None and not step.is_error:
                yield pattern(FailureKind.UNANSWERED_CALL, step.name), first
            call = step.name, gists[first.id], step.result and gists[step.result.id]
            calls.append(call)
            # Calls whose input was not recorded cannot be told apart.
            if gists[first.id] is not None and calls.count(call) >= _REPEATS:
                yield pattern(FailureKind.LOOP, step.name), first
