import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Literal, NamedTuple

from runscore_contracts.conversation.attachments import Attachment
from runscore_contracts.conversation.steps import EventMark
from runscore_contracts.dimensions import Source, dimension_names_from
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES
from runscore_contracts.queries.changes import PruneQuery
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.lists import SessionQuery, SortedSessions
from runscore_contracts.sessions import Deleted, Pruned, Session, SessionPage
from runscore_contracts.states import EvaluationState, Permission
from runscore_contracts.status import HeldRuns, UnreadSender
from runscore_domain.errors import ConflictError, NotFoundError, TranscriptTooLargeError
from runscore_domain.searches import SearchProgress
from runscore_query.evaluators.choosing import choose_evaluators
from runscore_query.sessions import graph, lines
from runscore_query.sessions.graph import RunGraph
from runscore_query.sessions.lines import ShownStep
from runscore_query.sessions.transcript import PagedSteps
from runscore_query.sessions.view import SessionView
from runscore_query.web.hits import SearchHit, first_hit_in_payload
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_runtime.telemetry.tracing import current_traceparent
from runscore_store.database.scope import Scope
from runscore_store.records import traces, unread_senders
from runscore_store.records.events import outline
from runscore_store.records.events import reads as event_reads
from runscore_store.records.jobs import queueing
from runscore_store.records.sessions import deleting, reads, searching, transcripts
from runscore_store.reports import new_failures as news

_COUNT_PRUNABLE_UP_TO = 1000
_COUNT_UP_TO = 10_000
_COUNTED_BY_AN_INDEX = {"ts_from", "ts_to", *dimension_names_from(Source.SESSION)}
# With any other filter, each session that is counted costs several look-ups.
_LOOK_UP_TO = 1000
_DEEPEST_INDENT = 4


class SessionTotal(NamedTuple):
    sessions: int
    bound: Literal["", "over", "at least", "this page has"] = ""


class RunPage(NamedTuple):
    """Holds one page of a session's steps."""

    entries: list[ShownStep]
    graph: RunGraph
    page: int
    pages: int
    parents: graph.Parents
    other_spans: int
    shows_spans: bool
    errors: list[EventMark]
    found: list[int]
    """The events that were found, like the errors, come from the whole session."""

    def indent_depth(self, agent: str) -> int:
        """The depth is bounded, which also ends a cycle of parents."""
        depth = 0
        while agent in self.parents and depth < _DEEPEST_INDENT:
            agent, depth = self.parents[agent], depth + 1
        return depth


class NeighbourIds(NamedTuple):
    previous: str | None
    next: str | None


@needs(Permission.EVALUATIONS_READ)
async def list_sessions(backends: Backends, scope: Scope, query: SessionQuery) -> SessionPage:
    """Sessions, newest start first, each with its latest evaluation."""
    return await reads.list_sessions(backends.database, await resolve_slice(backends, scope, query), query)


@needs(Permission.EVALUATIONS_READ)
async def list_held_runs(backends: Backends, scope: Scope) -> HeldRuns:
    return await traces.list_held_runs(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def list_unread_senders(backends: Backends, scope: Scope) -> list[UnreadSender]:
    return await unread_senders.list_unread_senders(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def search_sessions_so_far(
    backends: Backends, scope: Scope, query: SessionQuery, so_far: SearchProgress
) -> tuple[SessionPage, SearchProgress | None]:
    slice = await resolve_slice(backends, scope, query)
    return await searching.list_matches_so_far(backends.database, slice, query, so_far)


@needs(Permission.EVALUATIONS_READ)
async def count_sessions_up_to(backends: Backends, scope: Scope, query: SessionFilter, most: int) -> int:
    slice = await resolve_slice(backends, scope, query)
    return await reads.count_sessions_up_to(backends.database, slice, most)


@needs(Permission.EVALUATIONS_READ)
async def count_sessions_for_heading(
    backends: Backends, scope: Scope, query: SortedSessions, shown: int
) -> SessionTotal:
    """The count stops at a bound, so that it takes only a moment."""
    most = _COUNT_UP_TO if query.fields_in_use(SessionFilter) <= _COUNTED_BY_AN_INDEX else _LOOK_UP_TO
    slice = await resolve_slice(backends, scope, query)
    if query.search and not query.sort:
        found, is_cut = await searching.count_matches_so_far(backends.database, slice, most + 1)
    else:
        found, is_cut = await reads.count_sessions_up_to(backends.database, slice, most + 1), False
    if found > most:
        return SessionTotal(most, "over")
    if is_cut:
        return SessionTotal(found, "at least") if found > shown else SessionTotal(shown, "this page has")
    return SessionTotal(found)


@needs(Permission.EVENTS_READ)
async def load_hit_by_session(
    backends: Backends, scope: Scope, sessions: list[Session], terms: list[str]
) -> dict[str, SearchHit | None]:
    ids = [one.session_id for one in sessions if one.session_id not in map(str.strip, terms)]
    rows = await event_reads.load_first_matching_events(backends.database, scope, ids, terms)
    return await asyncio.to_thread(
        lambda: {row.session_id: first_hit_in_payload(row.id, row.payload, terms) for row in rows}
    )


@needs(Permission.EVALUATIONS_READ)
async def load_score_keys_and_session_pages(
    backends: Backends, scope: Scope, query: SessionQuery
) -> tuple[list[tuple[str, str]], AsyncIterator[list[Session]]]:
    """Returns the evaluator and the key of each score in the slice, and the slice's sessions a page at a time."""

    async def session_pages() -> AsyncIterator[list[Session]]:
        cursor = query.cursor
        while True:
            found = await list_sessions(backends, scope, query.model_copy(update={"cursor": cursor}))
            yield found.sessions
            if (cursor := found.next_cursor) is None:
                return

    slice = await resolve_slice(backends, scope, query)
    return await reads.list_commonest_score_keys(backends.database, slice), session_pages()


@needs(Permission.EVALUATIONS_READ)
async def get_session(backends: Backends, scope: Scope, session_id: str) -> Session:
    """One session, with its latest evaluation."""
    return await reads.get_session(backends.database, await resolve_slice(backends, scope), session_id)


@needs(Permission.EVENTS_READ)
async def get_session_without_results(backends: Backends, scope: Scope, session_id: str) -> Session:
    """Returns a session for someone who may read its run, and not its scores."""
    session = await reads.get_session(backends.database, await resolve_slice(backends, scope), session_id)
    no_results: dict[str, object] = {"evaluators": {}, "latest_evaluation": None}
    return session.model_copy(update=no_results | {"evaluation_state": EvaluationState.NO_EVALUATOR})


@needs(Permission.EVALUATIONS_READ)
async def load_neighbour_ids(
    backends: Backends, scope: Scope, query: SortedSessions, current: Session
) -> NeighbourIds:
    slice = await resolve_slice(backends, scope, query)
    return NeighbourIds(*await searching.load_neighbour_ids(backends.database, slice, query.sort, current))


@needs(Permission.EVENTS_READ)
async def load_run_page(
    backends: Backends, scope: Scope, session_id: str, view: SessionView, page: int
) -> RunPage:
    """Returns the page that has the event `view.at` if there is one, and otherwise the page with this number."""
    transcript = await PagedSteps.load_for_session(
        backends.database, scope, session_id, spans=view.spans, at=view.at
    )
    page = transcript.page_number_with_event(view.at) or min(page, len(transcript.pages))
    shown = transcript.pages[page - 1]
    entries = await transcript.load_shown_steps(shown)
    parents = await outline.load_parent_by_agent(backends.database, scope, session_id)
    return RunPage(
        entries=entries,
        graph=await asyncio.to_thread(graph.build_timeline, transcript.steps, shown.start, entries, parents),
        page=page,
        pages=len(transcript.pages),
        parents=parents,
        other_spans=transcript.other_spans,
        shows_spans=transcript.shows_spans,
        errors=[
            mark._replace(name=step.name) for step in transcript.steps for mark in step.marks if mark.is_error
        ],
        found=await transcript.find_matching_event_ids(view.phrase) if view.phrase else [],
    )


@needs(Permission.EVENTS_READ)
async def event_ids_in_session(
    backends: Backends, scope: Scope, session_id: str, ids: Collection[int]
) -> set[int]:
    marks = await outline.load_event_marks(backends.database, scope, session_id, ids) if ids else []
    return {mark.id for mark in marks}


@needs(Permission.EVENTS_READ)
async def load_text_or_image(
    backends: Backends, scope: Scope, session_id: str, event_id: int, digest: str
) -> str | Attachment:
    """Returns the whole of a text that the page has cut, or an image."""
    for mark in await outline.load_event_marks(backends.database, scope, session_id, [event_id]):
        payload = await outline.load_event_payload(backends.database, scope, event_id)
        if found := await asyncio.to_thread(lines.find_text_or_image_by_digest, mark, payload, digest):
            return found
    raise NotFoundError("the session has no such text or image")


@needs(Permission.EVENTS_READ)
async def export_transcript(
    backends: Backends,
    scope: Scope,
    session_id: str,
    room: Callable[[int], Awaitable[None]] | None = None,
    *,
    folded: bool = False,
) -> bytes:
    head = await transcripts.load_transcript_head(backends.database, scope, session_id)
    if room:
        await room(min(head.payload_bytes, MAX_TRANSCRIPT_BYTES))
    try:
        return await transcripts.build_transcript(backends.database, head, folded=folded)
    except TranscriptTooLargeError as error:
        raise TranscriptTooLargeError(f"{error}; page through /v1/events instead") from None


@needs(Permission.EVALUATIONS_TRIGGER)
async def queue_re_evaluation(backends: Backends, scope: Scope, session_id: str, named: list[str]) -> None:
    """A session that an evaluator's sample leaves out is evaluated only if that evaluator is named."""
    database = backends.database
    # The session is looked up first, so that an unknown session is reported before any other fault.
    await transcripts.load_transcript_head(database, scope, session_id)
    evaluators = choose_evaluators(await backends.evaluators(scope), named)
    for evaluator in evaluators if named else ():
        evaluator.sample_rate = 1
    covering = await reads.list_covering_evaluators(database, scope, session_id, evaluators)
    if not covering:
        outside = "its filters" if named else "every evaluator's filters or sample; name one with `evaluator`"
        raise ConflictError(f"the session is outside {outside}")
    jobs = await queueing.queue_on_request(
        database, scope, session_id, covering, current_traceparent(), are_named=bool(named)
    )
    backends.broker.soon(backends.broker.publish(jobs))


@needs(Permission.SESSIONS_DELETE)
async def delete_session(backends: Backends, scope: Scope, session_id: str) -> Deleted:
    """Remove a session with its events, its job and its evaluations."""
    await deleting.delete_session(backends.database, scope, session_id)
    return Deleted(deleted=1)


@needs(Permission.SESSIONS_DELETE)
async def prune_sessions(backends: Backends, scope: Scope, query: PruneQuery) -> Pruned:
    """Remove up to 500 sessions, old ones or a user's. Repeat it until none remains."""
    database = backends.database
    if query.user_id:
        async with database.snapshot(scope) as session:
            has_unread = await news.has_unprofiled_sessions(session, scope)
        if has_unread:
            advice = "so this could miss some of the user's; try again when that is done"
            raise ConflictError(
                f"stored sessions are still being read, after an upgrade or a new price, {advice}"
            )
        # The audit record does not name the user, because something of theirs would then be left.
        choice, subject = deleting.sessions_naming_user(query.user_id, query.before), "of one user"
    else:
        assert query.before
        choice = deleting.sessions_older_than(query.before, reviewed_too=query.reviewed)
        subject = f"before {query.before:%Y-%m-%d %H:%M} UTC"
    if query.dry_run:
        chosen = await deleting.count_selected_sessions(database, scope, choice, None)
        return Pruned(deleted=0, remaining=chosen)
    if query.user_id and not query.before:
        await deleting.erase_user_outside_sessions(database, scope, query.user_id)
    deleted = await deleting.delete_session_batch(database, scope, choice, subject)
    remaining = await deleting.count_selected_sessions(database, scope, choice, _COUNT_PRUNABLE_UP_TO)
    return Pruned(deleted=deleted, remaining=remaining)
