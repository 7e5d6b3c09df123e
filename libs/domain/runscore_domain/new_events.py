"""Defines an event that has passed ingest's checks and is not stored yet."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from runscore_contracts.conversation.steps import EventMark
from runscore_contracts.orgs import Price
from runscore_domain.failures import FailureSignature
from runscore_domain.pricing import ModelCall
from runscore_domain.repeats import RepeatedField
from runscore_domain.tags import Tags


class NewEvent(Struct, gc=False):
    ts: datetime
    fingerprint: str
    session_id: str
    agent_id: str
    event_type: str
    environment: str
    payload: str
    size: int
    is_error: bool = False
    parent_id: str | None = None
    release: str | None = None
    error_type: str | None = None
    model: str | None = None
    tool_name: str | None = None
    hook_name: str | None = None
    trigger_event: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int = 0
    stated_window: int | None = None
    call_id: str | None = None
    user_id: str | None = None
    task_id: str | None = None
    tags: Tags | None = None
    outcome: str | None = None
    call: ModelCall | None = None
    fault: FailureSignature | None = None
    gist: int | None = None
    # This is 1 for a model call that has no words, and -1 for the event that brings the words later.
    wordless: int = 0
    # A late response brings what a call that has been counted already was stored without.
    is_late: bool = False
    is_cut: bool = False
    is_traced: bool = False
    repeated: Sequence[RepeatedField] = ()
    # These two fields are set once the repeated parts have been taken out of `payload`.
    part_numbers: Sequence[object] | None = None
    whole_size: int | None = None

    def as_event_mark(self, number: int) -> EventMark:
        return EventMark(
            number, self.ts, self.event_type, self.agent_id, self.is_error, self.call_id, self.tool_name
        )


def apply_org_prices(events: Iterable[NewEvent], prices: Mapping[str, Price]) -> None:
    for event in events if prices else ():
        event.call = event.call and event.call.at_org_prices(prices)
