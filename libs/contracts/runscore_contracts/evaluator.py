"""The messages of the evaluator's HTTP contract. Unknown fields are ignored."""

import math
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from runscore_contracts import events, missing_content
from runscore_contracts.conversation import whole_run as whole
from runscore_contracts.conversation.steps import EventMark
from runscore_contracts.conversation.turn_reading import as_id_text
from runscore_contracts.conversation.turns import Conversation
from runscore_contracts.measures import MeasureDefinition
from runscore_contracts.missing_content import ATTRIBUTES_DROPPED, NO_MODEL_CALLS, ContentGap

SCHEMA_VERSION = "1"

_Number = Annotated[float, AfterValidator(lambda value: value if math.isfinite(value) else None)]
_Score = Annotated[_Number | Any, Field(union_mode="left_to_right")]


class _Model(BaseModel):
    # A validation error must not quote a transcript.
    model_config = ConfigDict(extra="ignore", hide_input_in_errors=True)


class AgentEvent(_Model):
    id: int
    ts: datetime
    event_type: str
    payload: dict[str, Any] = Field(default_factory=dict)
    """The payload is the whole event as the agent sent it. Any field may be missing, null or of another type."""

    @property
    def is_error(self) -> bool:
        get = self.payload.get
        return events.is_error_event(self.event_type, get("error"), get("outcome"), get("status"))


class EvalRequest(_Model):
    """A session's transcript, oldest event first."""

    schema_version: str = SCHEMA_VERSION
    session_id: str
    agent_id: str
    environment: str
    started_at: datetime
    ended_at: datetime | None = None
    folded: bool = False
    """If folded, each `model_request` leaves out what its agent's previous one had, and has `omitted_messages`."""
    events: list[AgentEvent] = Field(default_factory=list)
    idempotency_key: str | None = Field(default=None, exclude=True)
    """The `Idempotency-Key` header is equal on every retry that carries the same transcript."""

    @property
    def lead_agents(self) -> list[str]:
        """Returns the session's agent, and any that was handed the run: all agents that started without a parent."""
        starts = [event.payload for event in self.events if event.event_type == "agent_start"]
        handed = (start.get("agent_id") for start in starts if not start.get("parent_id"))
        return [self.agent_id, *(name for name in handed if isinstance(name, str))]

    @cached_property
    def conversation(self) -> Conversation:
        """Returns the question, the turns, the tool calls with their results, and the answer."""
        payloads = {event.id: event.payload for event in self.events}
        marks = list(map(self._mark_for_event, self.events))
        return whole.read_conversation(marks, payloads, set(self.lead_agents))

    @property
    def blind_spot(self) -> ContentGap | None:
        """Says why the run has no answer to judge, if the fault lies with its recording and not with the agent."""
        is_traced = any("trace_id" in event.payload for event in self.events)
        calls = [event for event in self.events if event.event_type == "model_response"]
        if calls and calls[-1].payload.get("attributes_dropped") and not calls[-1].payload.get("content"):
            since = {event.id for event in self.events[self.events.index(calls[-1]) :]}
            return None if self.conversation.answer_event_id in since else ATTRIBUTES_DROPPED
        if self.conversation.answer:
            return None
        if calls:
            return _gap_in_calls([call.payload for call in calls], is_traced=is_traced)
        went_well = self.ended_at and not any(event.is_error for event in self.events)
        return NO_MODEL_CALLS if is_traced and went_well else None

    def _mark_for_event(self, event: AgentEvent) -> EventMark:
        get = event.payload.get
        is_model_call = event.event_type in ("model_request", "model_response")
        return EventMark(
            id=event.id,
            ts=event.ts,
            event_type=event.event_type,
            agent_id=as_id_text(get("agent_id")) or self.agent_id,
            is_error=event.is_error,
            call_id=as_id_text(
                get("model_call_id", get("span_id")) if is_model_call else get("tool_call_id", get("hook_id"))
            ),
            name=as_id_text(get("tool_name")) or as_id_text(get("hook_name")),
        )


def _gap_in_calls(responses: list[dict[str, Any]], *, is_traced: bool) -> ContentGap | None:
    wordless = [one for one in responses if one.get("wordless")]
    silent = list(filter(missing_content.is_silent_response, responses))
    has_text = any(missing_content.has_reply_text("model_response", one) for one in responses)
    if len(wordless) < len(responses) and (has_text or not silent):
        return None
    names = (name for one in wordless + silent for name in missing_content.unread_text_names(one))
    return missing_content.gap_for_missing_words(names, is_traced=is_traced)


class EvalResponse(_Model):
    """A finished evaluation. A score that can be read as a number, `True` too, is sent as one."""

    scores: dict[str, _Score] | None = None
    reasoning: dict[str, str] | None = None
    summary: str | None = None
    evaluator_version: str | None = None


class JobPending(_Model):
    """The evaluation goes on in the background, and Runscore polls `GET /evaluate/{job_id}`."""

    job_id: str = Field(min_length=1)
    next_poll_secs: float | None = None


class EvaluatorConfig(_Model):
    inactivity_timeout_secs: int | None = None
    default_poll_interval_secs: int | None = None
    scores: dict[str, MeasureDefinition] | None = None
