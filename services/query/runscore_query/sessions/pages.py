"""One session: its run as a conversation, and its evaluations beside it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from fastapi import Path, Query, Response
from fastapi.responses import PlainTextResponse

from runscore_contracts.api import Session
from runscore_contracts.states import Permission
from runscore_contracts.summaries import as_text
from runscore_domain.filters import EvaluationQuery, JobQuery, RowNumber
from runscore_query.sessions import api as routes
from runscore_query.sessions import conversation, steps
from runscore_query.sessions.api import SessionId
from runscore_query.web.formats import session_url
from runscore_query.web.grading import Grader
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_runtime.http.errors import ApiError
from runscore_store.evaluations import reads as evaluations
from runscore_store.events import outline
from runscore_store.jobs import reads as jobs

router = page_router()

_STEPS_A_PAGE = 200
_LARGEST_SHOWN_BYTES = 256 * 1024
_CITATION = re.compile(r"\b([Ee]vents? [\[#]?)(\d{1,18}(?:, \d{1,18})*)\b")


@router.get("/sessions/{session_id}")
async def session_page(
    session_id: SessionId,
    viewer: SignedIn,
    at: RowNumber | None = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    if not viewer.can(Permission.EVENTS_READ):
        viewer.must(Permission.EVALUATIONS_READ)
    session = await routes.get_session(session_id, viewer.backends)
    run = await _run(viewer, session, at, page) if viewer.can(Permission.EVENTS_READ) else None
    rail = await _rail(viewer, session) if viewer.can(Permission.EVALUATIONS_READ) else None
    return viewer.render("session.html", session=session, run=run, rail=rail)


async def _run(viewer: Viewer, session: Session, at: int | None, page: int) -> dict[str, Any]:
    """Pairs the whole session from its light columns, and loads payloads for one page of steps."""
    database = viewer.backends.database
    every_step = steps.pair(await outline.marks(database, session.session_id))
    pages = (len(every_step) - 1) // _STEPS_A_PAGE + 1
    cited = (index for index, step in enumerate(every_step) if any(mark.id == at for mark in step.marks))
    index = next(cited, None) if at else None
    page = min(page, pages) if index is None else index // _STEPS_A_PAGE + 1
    shown = every_step[(page - 1) * _STEPS_A_PAGE :][:_STEPS_A_PAGE]
    ids = [mark.id for step in shown for mark in step.marks]
    parents = await outline.parents(database, session.session_id)
    return {
        "entries": conversation.read(shown, await outline.small_events(database, ids, _LARGEST_SHOWN_BYTES)),
        "depth_of": lambda agent: steps.depth_of(agent, session.agent_id, parents),
        "errors": [step for step in every_step if step.is_error],
        "page": page,
        "pages": pages,
    }


async def _rail(viewer: Viewer, session: Session) -> dict[str, Any]:
    database, ids = viewer.backends.database, [session.session_id]
    return {
        "results": (await evaluations.page(database, EvaluationQuery(session_id=ids))).evaluations,
        "jobs": (await jobs.page(database, JobQuery(session_id=ids))).jobs,
        "grader": await Grader.load(database),
        "evaluator_set": await viewer.backends.evaluator_is_set(),
        "citations": _citations,
    }


def _citations(reasoning: object) -> Iterator[tuple[str, int | None]]:
    """Cuts an evaluator's words into plain text and the ids in `event 12` or `events [12, 15]`."""
    for index, part in enumerate(_CITATION.split(as_text(reasoning))):
        for piece in re.split("(, )", part) if index % 3 == 2 else [part]:
            yield piece, int(piece) if index % 3 == 2 and piece.isdigit() else None


@router.get("/sessions/{session_id}/rail")
async def session_rail(session_id: SessionId, viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_READ)
    session = await routes.get_session(session_id, viewer.backends)
    return viewer.render("rail.html", session=session, rail=await _rail(viewer, session))


@router.get("/sessions/{session_id}/download")
async def download_session(session_id: SessionId, viewer: SignedIn) -> Response:
    viewer.must(Permission.EVENTS_READ)
    return await routes.export_session(session_id, viewer.backends)


@router.post("/sessions/{session_id}/evaluations")
async def evaluate_again(session_id: SessionId, viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_TRIGGER)
    try:
        await routes.re_evaluate_session(session_id, viewer.backends)
    except ApiError as error:
        # One is in flight already, which is what was asked for.
        if error.status != 409:
            raise
    return redirect(session_url(session_id))


@router.get("/payloads/{event_id}")
async def raw_payload(event_id: Annotated[RowNumber, Path()], viewer: SignedIn) -> Response:
    viewer.must(Permission.EVENTS_READ)
    return PlainTextResponse(msgspec.json.format(await outline.payload(viewer.backends.database, event_id)))
