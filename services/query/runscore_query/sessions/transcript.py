"""Pages through a session's steps. Steps are paired without their payloads, and only a page's payloads are read."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

from runscore_contracts.conversation.steps import Step, pair_events_into_steps
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES
from runscore_domain.errors import UnknownSessionError
from runscore_query.sessions import lines
from runscore_query.sessions.excerpts import Phrase
from runscore_query.sessions.lines import ShownStep
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.events import outline

_STEPS_A_PAGE = 200


class PagedSteps(NamedTuple):
    database: Database
    scope: Scope
    session_id: str
    steps: list[Step]
    pages: list[range]
    other_spans: int
    """This counts the spans of a trace that are no agent, model or tool, and did not fail."""
    shows_spans: bool

    @classmethod
    async def load_for_session(
        cls, database: Database, scope: Scope, session_id: str, *, spans: bool, at: int | None
    ) -> Self:
        """The other spans are left out, unless they are asked for or the event `at` is one."""
        every_step = await asyncio.to_thread(
            pair_events_into_steps, await outline.load_event_marks(database, scope, session_id)
        )
        if not every_step:
            raise UnknownSessionError
        others = {step.first.id for step in every_step if step.kind == "span" and not step.is_error}
        spans = spans or at in others or len(others) == len(every_step)
        steps = every_step if spans else [step for step in every_step if step.first.id not in others]
        pages = [range(*ends) for ends in pairwise([*_page_start_indexes(steps), len(steps)])]
        return cls(database, scope, session_id, steps, pages, len(others), spans)

    def page_number_with_event(self, event_id: int | None) -> int | None:
        for number, page in enumerate(self.pages if event_id else (), 1):
            if any(mark.id == event_id for index in page for mark in self.steps[index].marks):
                return number
        return None

    async def load_shown_steps(self, page: range) -> list[ShownStep]:
        steps = self.steps[page.start : page.stop]
        context = _earlier_steps_repeated(self.steps[max(page.start - _STEPS_A_PAGE, 0) : page.start], steps)
        ids = [mark.id for step in (*context, *steps) for mark in step.marks]
        texts = await outline.load_folded_payloads(self.database, self.scope, self.session_id, ids)
        return await asyncio.to_thread(lines.build_shown_steps, context, steps, texts)

    async def find_matching_event_ids(self, phrase: Phrase) -> list[int]:
        """Searches every page of the session."""
        found: list[int] = []
        for page in self.pages:
            entries = await self.load_shown_steps(page)
            found += await asyncio.to_thread(list, _matching_event_ids(entries, phrase))
        return found


def _page_start_indexes(steps: list[Step]) -> Iterator[int]:
    """A page of large events ends early."""
    count, size = _STEPS_A_PAGE, 0
    for index, step in enumerate(steps):
        if count == _STEPS_A_PAGE or size > MAX_TRANSCRIPT_BYTES:
            yield index
            count, size = 0, 0
        count, size = count + 1, size + sum(mark.size for mark in step.marks)


def _earlier_steps_repeated(earlier: list[Step], steps: list[Step]) -> list[Step]:
    """Returns each agent's last model call and what the agent did since, which its next request repeats."""
    agents = {step.first.agent_id for step in steps if step.kind == "model_request"}
    context, size = [], 0
    for step in reversed(earlier):
        if step.first.agent_id in agents and size < MAX_TRANSCRIPT_BYTES:
            context.append(step)
            size += sum(mark.size for mark in step.marks)
            if step.kind == "model_request":
                agents.remove(step.first.agent_id)
    return context[::-1]


def _matching_event_ids(entries: list[ShownStep], phrase: Phrase) -> Iterator[int]:
    for entry in entries:
        for part in entry.parts:
            texts = [line.text for line in (*part.history, *part.lines)]
            if part.mark is entry.step.first:
                texts.append(entry.step.name or "")
            if any(map(phrase.search, texts)):
                yield part.mark.id
