"""Builds the profile that slices and explains a session: its cost, its goal, its traits and its failures."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from operator import attrgetter

from msgspec import Struct, field

from runscore_contracts import missing_content
from runscore_contracts.causes import FailureKind
from runscore_contracts.dimensions import trait_values, write_trait
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.queries.syntax import write_pair
from runscore_contracts.times import EPOCH
from runscore_domain import facets, failures, goals, patterns
from runscore_domain.failures import FailureSignature
from runscore_domain.new_events import NewEvent
from runscore_domain.openings import Opening, openings_worth_keeping
from runscore_domain.pricing import ModelCall

MOST_TRAITS = 1000
MOST_FAILURES = 100
OTHER_USER = "other_user"
"""This trait names a user in some event who is not the session's own. Erasing that user deletes the session."""

OTHER_NAME = "used_name"
"""This trait names a hook, a trigger, or a model or tool outside a call. Deleting a session looks the name up."""

_FOUND_AFRESH = (FailureKind.LOOP, FailureKind.UNANSWERED_CALL, FailureKind.NEVER_ENDED)
_CALLS = (*patterns.TOOL_EVENTS, "model_request", "model_response")
_names_of = attrgetter(*facets.WITHOUT_AN_INDEX)
_GATHERED = tuple(write_trait(name, "") for name in ("model", "tool", OTHER_USER, OTHER_NAME))


class FailureOccurrence(Struct, array_like=True):
    """Counts one failure group in one session. SQL reads these fields by their positions."""

    events: int
    first_at: datetime
    last_at: datetime
    number: int
    """This is the number of the first event that had the failure."""
    kind: FailureKind
    cause_checksum: int = 0


class ModelUsage(Struct):
    """Holds one model's part of a session. The fields have the names of the session's own totals."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: Decimal | None = None
    unpriced_calls: int = 0


class Profile(Struct, kw_only=True):
    """These are columns of `sessions`. They do not depend on the order in which events arrive."""

    user_id: str | None = None
    task_id: str | None = None
    openings: dict[str, Opening] = field(default_factory=dict)
    goal: str | None = None
    goal_digest: int | None = None
    goal_rank: goals.Rank | None = None
    outcome: str | None = None
    tool_uses: int = 0
    tool_results: int = 0
    cost_usd: Decimal | None = None
    unpriced_calls: int = 0
    usage_by_model: dict[str, ModelUsage] = field(default_factory=dict)
    """Calls that name no model are under the empty name."""
    traits: list[str] = field(default_factory=list)
    failures: dict[str, FailureOccurrence] = field(default_factory=dict)
    has_reply_text: bool = False
    silent_calls: int = 0
    """These model calls have output tokens and no words."""
    unread_attributes: list[str] = field(default_factory=list)
    """Calls without words have prose under these names."""
    is_examined: bool = False
    """This is true if failure patterns have been looked for since the session's last tool call."""
    has_profile: bool = True

    def add_to_profile(self, events: Sequence[NewEvent], numbers: Iterable[int]) -> None:
        gathered = set()
        if not self.usage_by_model and (
            self.unpriced_calls or self.cost_usd or trait_values(self.traits, "model")
        ):
            # The session was stored before models' parts were kept, so it must be read again.
            self.has_profile = False
        for event, number in zip(events, numbers, strict=False):
            kind = event.event_type
            if kind == "agent_start":
                self._add_opening(event)
            elif kind in patterns.TOOL_EVENTS:
                self.tool_uses += kind == "tool_use"
                self.tool_results += kind == "tool_result"
                self.is_examined = False
                gathered.add(("tool", event.tool_name))
            elif event.model and kind.startswith("model_"):
                self.add_model(event.model)
            if event.hook_name or event.trigger_event or kind not in _CALLS:
                gathered.update((OTHER_NAME, name) for name in _names_of(event))
            elif other := event.model if kind in patterns.TOOL_EVENTS else event.tool_name:
                gathered.add((OTHER_NAME, other))
            if event.user_id:
                gathered.add((OTHER_USER, event.user_id))
            if kind == "model_response" or (kind == "agent_end" and not self.has_reply_text):
                self._add_words(event)
            if event.call:
                self._add_cost(event, event.call)
            if event.fault:
                # An `agent_end` is not counted, because it mostly repeats the error that led to it.
                self._add_failure(event.fault, event.ts, number, events=int(kind != "agent_end"))
        if self.failures.pop(_NEVER_ENDED, None):
            self.is_examined = False
        self._add_goal(events)
        self.traits += [write_trait(name, value) for name, value in gathered if value]

    def add_model(self, model: str) -> None:
        if model not in self.usage_by_model:
            self.usage_by_model[model] = ModelUsage()
            self.traits.append(write_trait("model", model))

    def _add_opening(self, event: NewEvent) -> None:
        has_parent = event.parent_id is not None
        opening = self.openings.get(event.agent_id)
        if opening is None or (opening.has_parent and not has_parent):
            opening = self.openings[event.agent_id] = Opening(event.ts, has_parent)
        if opening.has_parent == has_parent:
            opening.add_start_event(event.ts, event.user_id, event.task_id, event.tags)

    def _add_words(self, event: NewEvent) -> None:
        payload = parse_payload(event.payload)
        self.has_reply_text |= missing_content.has_reply_text(event.event_type, payload)
        is_silent = bool(event.output_tokens) and missing_content.is_silent_response(payload)
        self.silent_calls += is_silent
        if is_silent or event.wordless > 0:
            names = missing_content.unread_text_names(payload).union(self.unread_attributes)
            self.unread_attributes = sorted(names)[: missing_content.MOST_UNREAD_NAMES]

    def _add_cost(self, event: NewEvent, call: ModelCall) -> None:
        cost = call.cost_at(event.ts)
        if event.model:
            self.add_model(event.model)
        usage = self.usage_by_model.setdefault(event.model or "", ModelUsage())
        usage.input_tokens += event.input_tokens or 0
        usage.output_tokens += event.output_tokens or 0
        if event.is_late:
            counted_in = usage if usage.unpriced_calls else self.usage_by_model.get("")
            if counted_in and counted_in.unpriced_calls:
                counted_in.unpriced_calls -= 1
                self.unpriced_calls -= 1
        for total in (self, usage):
            if cost is None:
                total.unpriced_calls += 1
            else:
                total.cost_usd = cost + (total.cost_usd or 0)

    def _add_goal(self, events: Sequence[NewEvent]) -> None:
        ranked = [(rank, event) for event in events if (rank := goals.goal_rank(event.event_type, event.ts))]
        for rank, event in sorted(ranked, key=lambda pair: pair[0]):
            if self.goal_rank and rank > self.goal_rank:
                return
            if not (words := goals.user_words_in_event(event.event_type, event.payload)):
                continue
            goal, digest = goals.goal_and_digest(words)
            if not (
                self.goal
                and rank == self.goal_rank
                and (self.goal, self.goal_digest or 0) < (goal, digest or 0)
            ):
                self.goal, self.goal_digest, self.goal_rank = goal, digest, rank

    def _add_failure(self, fault: FailureSignature, at: datetime, number: int, events: int = 1) -> None:
        known = self.failures.setdefault(
            fault.id, FailureOccurrence(0, at, at, number, fault.kind, fault.cause_checksum)
        )
        known.events += events
        known.first_at, known.number = min((known.first_at, known.number), (at, number))
        known.last_at = max(known.last_at, at)

    def set_failure_patterns(self, found: Iterable[tuple[FailureSignature, datetime, int]]) -> None:
        """Replaces the failure patterns. Each signature comes with its event's time and number."""
        self.failures = {name: one for name, one in self.failures.items() if one.kind not in _FOUND_AFRESH}
        for fault, at, number in found:
            self._add_failure(fault, at, number)
        self.is_examined = True

    def moves_from(self, earlier: dict[str, FailureOccurrence]) -> list[tuple[str, str]]:
        """Returns the old and the new group of each error that an earlier release had put in another group."""
        left = {(one.number, one.kind): name for name, one in earlier.items() if name not in self.failures}
        entered = {(one.number, one.kind): name for name, one in self.failures.items() if name not in earlier}
        return [(left[place], entered[place]) for place in left.keys() & entered.keys()]

    def update_derived_fields(self, own_agent: str) -> None:
        """Past a limit, the entries that are kept are chosen by name, so that the order of arrival has no effect."""
        if len(self.openings) > 1:
            self.openings = openings_worth_keeping(self.openings)
        opening = self.openings.get(own_agent) or Opening(EPOCH)
        self.traits += [write_trait(OTHER_USER, self.user_id)] if self.user_id else []
        if self.has_profile or own_agent in self.openings:
            self.user_id, self.task_id = (
                dated[1] if dated else None for dated in (opening.user_id, opening.task_id)
            )
        if len(self.usage_by_model) > MOST_TRAITS:
            self.usage_by_model = dict(sorted(self.usage_by_model.items())[:MOST_TRAITS])
        if len(self.failures) > 1:
            self.failures = _without_echoes(self.failures)
        if len(self.failures) > MOST_FAILURES:
            self.failures = {name: self.failures[name] for name in sorted(self.failures)[:MOST_FAILURES]}
        own = [("user_id", self.user_id), ("outcome", self.outcome)]
        own += [("failure", name) for name in self.failures]
        own += [("tag", write_pair(key, value)) for key, (_, value) in opening.tags.items()]
        gathered = sorted(
            {one for one in self.traits if one.startswith(_GATHERED)}
            - {write_trait(OTHER_USER, self.user_id or "")}
        )[:MOST_TRAITS]
        self.traits = sorted([*gathered, *(write_trait(name, value) for name, value in own if value)])


def _without_echoes(found: dict[str, FailureOccurrence]) -> dict[str, FailureOccurrence]:
    """One exception fails its step, is then the agent's error, and ends the run. Only the first of these is kept."""

    def distance_from_cause(one: FailureOccurrence) -> int:
        return 0 if one.kind is not FailureKind.ERROR else 1 if one.events else 2

    nearest: dict[int, int] = {}
    for one in found.values():
        nearest[one.cause_checksum] = min(distance_from_cause(one), nearest.get(one.cause_checksum, 2))
    return {
        name: one
        for name, one in found.items()
        if not one.cause_checksum or distance_from_cause(one) == nearest[one.cause_checksum]
    }


_NEVER_ENDED = failures.NEVER_ENDED.id
