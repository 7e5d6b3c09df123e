from collections.abc import AsyncIterator
from typing import NamedTuple

from runscore_contracts.sessions import Pruned, Session, SessionPage
from runscore_contracts.states import Permission, Trigger
from runscore_domain.errors import NoEvaluatorError, TranscriptTooLargeError
from runscore_domain.filters import PruneQuery, SessionFilter, SessionQuery
from runscore_query.sessions import conversation, steps
from runscore_query.sessions.conversation import Entry
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.telemetry.tracing import current_traceparent
from runscore_store.events import outline
from runscore_store.jobs import queueing
from runscore_store.scope import Scope
from runscore_store.sessions import deleting, reads, transcripts

_STEPS_A_PAGE = 200
_LARGEST_SHOWN_BYTES = 256 * 1024
_COUNT_PRUNABLE_UP_TO = 1000


class Run(NamedTuple):
    """One page of a session's steps."""

    session: Session
    entries: list[Entry]
    errors: list[steps.Step]
    """Of the whole session."""
    parents: dict[str, list[str]]
    page: int
    pages: int

    def depth_of(self, agent: str) -> int:
        return steps.depth_of(agent, self.session.agent_id, self.parents)


@needs(Permission.EVALUATIONS_READ)
async def page(backends: Backends, scope: Scope, query: SessionQuery) -> SessionPage:
    return await reads.page(
        backends.database, scope, query, evaluator_set=await backends.evaluator_is_set(scope)
    )


@needs(Permission.EVALUATIONS_READ)
async def count(backends: Backends, scope: Scope, query: SessionFilter, most: int) -> int:
    evaluator_set = await backends.evaluator_is_set(scope)
    return await reads.count(backends.database, scope, query, most, evaluator_set=evaluator_set)


@needs(Permission.EVALUATIONS_READ)
async def whole_slice(
    backends: Backends, scope: Scope, query: SessionQuery
) -> tuple[list[str], AsyncIterator[list[Session]]]:
    """The keys of its scores, and its sessions a page at a time."""

    async def pages() -> AsyncIterator[list[Session]]:
        found = await page(backends, scope, query)
        yield found.sessions
        while found.next_cursor is not None:
            found = await page(backends, scope, query.model_copy(update={"cursor": found.next_cursor}))
            yield found.sessions

    evaluator_set = await backends.evaluator_is_set(scope)
    return await reads.score_keys(backends.database, scope, query, evaluator_set=evaluator_set), pages()


@needs(Permission.EVALUATIONS_READ)
async def get(backends: Backends, scope: Scope, session_id: str) -> Session:
    return await _get(backends, scope, session_id)


async def _get(backends: Backends, scope: Scope, session_id: str) -> Session:
    evaluator_set = await backends.evaluator_is_set(scope)
    return await reads.get(backends.database, scope, session_id, evaluator_set=evaluator_set)


@needs(Permission.EVENTS_READ)
async def run(backends: Backends, scope: Scope, session_id: str, page: int, at_event: int | None) -> Run:
    """Pairs the whole session from its light columns, and loads payloads for one page of steps."""
    database, session = backends.database, await _get(backends, scope, session_id)
    every_step = steps.pair(await outline.marks(database, scope, session_id))
    pages = (len(every_step) - 1) // _STEPS_A_PAGE + 1
    cited = (
        index for index, step in enumerate(every_step) if any(mark.id == at_event for mark in step.marks)
    )
    index = next(cited, None) if at_event else None
    page = min(page, pages) if index is None else index // _STEPS_A_PAGE + 1
    shown = every_step[(page - 1) * _STEPS_A_PAGE :][:_STEPS_A_PAGE]
    ids = [mark.id for step in shown for mark in step.marks]
    events = await outline.small_events(database, scope, ids, _LARGEST_SHOWN_BYTES)
    return Run(
        session=session,
        entries=list(conversation.read(shown, events)),
        errors=[step for step in every_step if step.is_error],
        parents=await outline.parents(database, scope, session_id),
        page=page,
        pages=pages,
    )


@needs(Permission.EVENTS_READ)
async def export(backends: Backends, scope: Scope, session_id: str, *, folded: bool = False) -> bytes:
    head = await transcripts.current_head(backends.database, scope, session_id)
    try:
        return await transcripts.build(backends.database, head, folded=folded)
    except TranscriptTooLargeError as error:
        raise TranscriptTooLargeError(f"{error}; page through /v1/events instead") from None


@needs(Permission.EVALUATIONS_TRIGGER)
async def re_evaluate(backends: Backends, scope: Scope, session_id: str) -> None:
    if not await backends.evaluator_is_set(scope):
        # An unknown session is the first thing wrong.
        await transcripts.current_head(backends.database, scope, session_id)
        raise NoEvaluatorError
    job = queueing.NewJob(session_id, scope.lane.evaluator, Trigger.MANUAL, current_traceparent())
    due = await queueing.queue_on_request(backends.database, scope, job)
    backends.broker.soon(backends.broker.publish_jobs([due]))


@needs(Permission.SESSIONS_DELETE)
async def delete(backends: Backends, scope: Scope, session_id: str) -> None:
    await deleting.delete_session(backends.database, scope, session_id)


@needs(Permission.SESSIONS_DELETE)
async def prune(backends: Backends, scope: Scope, query: PruneQuery) -> Pruned:
    database = backends.database
    deleted = 0 if query.dry_run else await deleting.prune_some(database, scope, query.before)
    most = None if query.dry_run else _COUNT_PRUNABLE_UP_TO
    return Pruned(
        deleted=deleted, remaining=await deleting.count_prunable(database, scope, query.before, most)
    )
