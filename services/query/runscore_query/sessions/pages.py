"""The grid of sessions, and one session: its run as a conversation, with its evaluations beside it."""

from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Response
from fastapi.responses import PlainTextResponse

from runscore_contracts.fields import split_commas
from runscore_contracts.limits import MAX_PHRASE_CHARACTERS
from runscore_contracts.queries.base import RowNumber
from runscore_contracts.queries.labels import LabelQuery
from runscore_contracts.queries.lists import EvaluationQuery, JobQuery, SessionQuery, SortedSessions
from runscore_contracts.states import Permission
from runscore_contracts.status import HELD_RUNS_FIX
from runscore_domain.errors import ConflictError
from runscore_query.evaluations import service as evaluations
from runscore_query.evaluators import service as evaluators
from runscore_query.labels import service as labels
from runscore_query.sessions import columns, service, spreadsheet, standings
from runscore_query.sessions.citations import cited_event_ids, split_at_citations
from runscore_query.sessions.view import OWN_PARAMETERS, SessionView
from runscore_query.web import formats
from runscore_query.web.downloads import Download, Room, transcript_download
from runscore_query.web.formats import session_url
from runscore_query.web.paths import PathText
from runscore_query.web.searching import Searched
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()

_PRESUMED_RUNNING = timedelta(minutes=30)


@router.get("/sessions")
async def session_grid_page(viewer: SignedIn, so_far: Searched) -> Response:
    filters = viewer.tidy_url_filters("/sessions")
    query = filters.parse_as(SessionQuery, cursor=filters.cursor)
    page, further = await viewer.call(service.search_sessions_so_far, query, so_far)
    total = service.SessionTotal(len(page.sessions), "at least" if further else "")
    if not further and (page.next_cursor or query.cursor):
        total = await viewer.call(service.count_sessions_for_heading, query, len(page.sessions))
    hits = await viewer.call(service.load_hit_by_session, page.sessions, query.search) if query.search else {}
    results = (standings.shown_evaluation(one) for row in page.sessions for one in row.evaluators.values())
    is_unfiltered = not filters.cursor and all(name in ("sort", "columns") for name, _ in filters.pairs)
    return await viewer.render_slice(
        "grid.html",
        filters,
        page=page,
        columns=standings.score_columns_for(page.sessions),
        scores_of=standings.shown_scores,
        total=total,
        further=further,
        hits=hits,
        every_column=columns.COLUMNS,
        shown=columns.column_names_to_show([value for name, value in filters.pairs if name == "columns"]),
        enabled=await viewer.call(evaluators.enabled_evaluators_by_name),
        grader=(await viewer.call(evaluations.load_grader)).with_results_in_view(results),
        arrivals=await _load_arrivals_context(viewer, has_sessions=bool(page.sessions))
        if is_unfiltered
        else None,
    )


async def _load_arrivals_context(viewer: Viewer, *, has_sessions: bool) -> dict[str, Any]:
    """Gives what has arrived and is no session. Ordinary traces are worth showing only while no run is known."""
    held, senders = await viewer.call(service.list_held_runs), await viewer.call(service.list_unread_senders)
    has_runs = has_sessions or held.total > 0
    return {
        "held": held,
        "held_fix": HELD_RUNS_FIX,
        "senders": [sender for sender in senders if sender.looks_like_an_agent or not has_runs],
    }


@router.get("/sessions.csv")
async def download_sessions_csv(viewer: SignedIn) -> Response:
    query = viewer.url_filters("/sessions").parse_as(SessionQuery, limit=SessionQuery.cap)
    keys, pages = await viewer.call(service.load_score_keys_and_session_pages, query)
    names = split_commas(query.evaluator) or list(await viewer.call(evaluators.enabled_evaluators_by_name))
    return Download("sessions.csv", "text/csv", spreadsheet.stream_sessions_csv(keys, names, pages))


def _session_view_from_request(
    session_id: PathText,
    viewer: SignedIn,
    at: RowNumber | None = None,
    find: Annotated[str, Query(max_length=MAX_PHRASE_CHARACTERS)] = "",
    spans: bool = False,
) -> SessionView:
    filters = viewer.url_filters(session_url(session_id)).with_pairs([], OWN_PARAMETERS)
    return SessionView(filters, at, find.strip(), spans)


Viewed = Annotated[SessionView, Depends(_session_view_from_request)]


@router.get("/sessions/{session_id}")
async def session_page(
    session_id: PathText,
    viewer: SignedIn,
    view: Viewed,
    page: Annotated[int | None, Query(ge=1)] = None,
    seen: int | None = None,
) -> Response:
    """A page that follows a live run says how many events it has `seen`, and is sent only the run again."""
    sees_run = viewer.can(Permission.EVENTS_READ)
    sees_scores = viewer.can(Permission.EVALUATIONS_READ) and seen is None
    load = service.get_session if sees_scores or not sees_run else service.get_session_without_results
    session = await viewer.call(load, session_id)
    if seen == session.event_count:
        return Response(status_code=204)
    run = await viewer.call(service.load_run_page, session_id, view, page or 1) if sees_run else None
    if run and run.found and not (view.at or page):
        return redirect(f"{view.url(at=run.found[0])}#event-{run.found[0]}")
    return await viewer.render_on_a_thread(
        "session.html",
        session=session,
        run=run,
        view=view,
        is_running=session.ended_at is None and viewer.now - session.last_event_at < _PRESUMED_RUNNING,
        rail=await _load_rail_context(viewer, session_id) if sees_scores else None,
        labels=sees_scores and await _load_labels_context(viewer, session_id),
        neighbours=sees_scores
        and await viewer.call(service.load_neighbour_ids, view.slice.parse_as(SortedSessions), session),
    )


async def _load_labels_context(viewer: Viewer, session_id: str) -> dict[str, Any] | None:
    if not viewer.can(Permission.LABELS_READ):
        return None
    given = (await viewer.call(labels.list_labels, LabelQuery(session_id=[session_id], limit=200))).labels
    return {
        "given": [label for label in given if label.session_id == session_id],
        "keys_in_use": await viewer.call(labels.list_label_keys),
        "own_name": labels.default_author_name(viewer.scope),
    }


async def _load_rail_context(viewer: Viewer, session_id: str) -> dict[str, Any]:
    query = EvaluationQuery(session_id=[session_id], limit=200)
    results = (await viewer.call(evaluations.list_evaluations, query)).evaluations
    cited: set[int] = set()
    if viewer.can(Permission.EVENTS_READ):
        cited = await viewer.call(service.event_ids_in_session, session_id, cited_event_ids(results))
    return {
        "results": results,
        "jobs": (await viewer.call(evaluations.list_jobs, JobQuery(session_id=[session_id]))).jobs,
        "grader": (await viewer.call(evaluations.load_grader)).with_results_in_view(results),
        "enabled": await viewer.call(evaluators.enabled_evaluators_by_name),
        "citations": partial(split_at_citations, events=cited),
    }


@router.get("/sessions/{session_id}/rail")
async def evaluation_rail_fragment(session_id: PathText, viewer: SignedIn, view: Viewed) -> Response:
    session = await viewer.call(service.get_session, session_id)
    return viewer.render(
        "rail.html", session=session, view=view, rail=await _load_rail_context(viewer, session_id)
    )


@router.get("/sessions/{session_id}/events/{event_id}/{digest}")
async def full_text_or_image_response(
    session_id: PathText, event_id: Annotated[RowNumber, Path()], digest: str, viewer: SignedIn
) -> Response:
    piece = await viewer.call(service.load_text_or_image, session_id, event_id, digest)
    if isinstance(piece, str):
        return PlainTextResponse(formats.with_control_characters_shown(piece))
    return Response(piece.content, media_type=piece.image_type)


@router.get("/sessions/{session_id}/download")
async def download_session(session_id: PathText, viewer: SignedIn, room: Room) -> Response:
    return transcript_download(session_id, await viewer.call(service.export_transcript, session_id, room))


@router.post("/sessions/{session_id}/evaluations")
async def re_evaluate_and_redirect(session_id: PathText, viewer: SignedIn, view: Viewed) -> Response:
    """The form says which result it showed, so that a form that is sent twice is paid for once."""
    viewer.must_be_able_to(service.queue_re_evaluation)
    form = await viewer.read_form()
    named, is_a_repeat = form.getlist("evaluator"), False
    if named and "after" in form:
        standing = (await viewer.call(service.get_session, session_id)).evaluators.get(named[0])
        is_a_repeat = bool(standing and standing.latest and str(standing.latest.id) != form["after"])
    # A conflict is ignored, because an evaluation that is already in flight is what was asked for.
    with suppress(ConflictError):
        if not is_a_repeat:
            await viewer.call(service.queue_re_evaluation, session_id, named)
    return redirect(view.url())
