"""The comparison pages."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from fastapi import Form, Response
from pydantic import ValidationError

from runscore_contracts.comparisons import Comparison, ScoreComparison
from runscore_contracts.conversation.turns import ToolCall, Turn
from runscore_contracts.dimensions import COMPARED
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.jsontext import load_payload
from runscore_contracts.measures import MeasureChange, name_of
from runscore_contracts.queries.lists import EvaluationQuery, worst_first
from runscore_contracts.queries.reports import BreakdownQuery, CompareQuery
from runscore_contracts.queries.syntax import Grouping, write_score_range
from runscore_contracts.times import format_time, parse_duration
from runscore_domain.errors import BadQueryError, NotFoundError
from runscore_query.analysis import service
from runscore_query.causes import service as causes
from runscore_query.evaluations import service as evaluations
from runscore_query.measures import service as measures
from runscore_query.sessions import service as sessions
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.offers import MOST_LISTED, Offer
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_OWN = ("by", "baseline", "candidate", "lower_is_better", "time_field", "measures", "all_tasks")


class Row(NamedTuple):
    score: ScoreComparison
    scale: Scale
    worst_url: str
    why_url: str


class Run(NamedTuple):
    side: str
    value: float
    reasoning: object
    evaluation: Evaluation
    trials: int
    steps: list[Turn | ToolCall]


@router.get("/compare")
async def compare_page(viewer: SignedIn) -> Response:
    params = viewer.request.query_params
    filters, by = viewer.filters("/compare"), params.get("by", "release")
    offer = await viewer.call(evaluations.offer, filters.pairs)
    now, week = viewer.now, parse_duration("7d")
    windows = [f"{end - week:%FT%H:%M}..{end:%FT%H:%M}" for end in (now - week, now)]
    options = windows if by == "time" else await _options(viewer, offer, by)
    chosen = {
        "baseline": params.get("baseline") or "".join(options[-2:-1]),
        "candidate": params.get("candidate") or "".join(options[-1:]),
    }
    filters = filters.adding([("by", by), *chosen.items()], without=("by", *chosen))
    if filters.is_untidy:
        return redirect(filters.url())
    grader, comparison, rows, problem = await viewer.call(evaluations.grader), None, [], None
    listed: dict[str, UrlFilters] = {}
    if all(chosen.values()) and chosen["baseline"] != chosen["candidate"]:
        try:
            query = filters.query(CompareQuery, time_field="started_at")
        except BadQueryError as error:
            problem = str(error)
        else:
            comparison = await viewer.call(service.compare, query)
            grader = grader.over(
                (one.key, side.avg) for one in comparison.compared for side in (one.baseline, one.candidate)
            )
            listed = {side: _sessions_of(query, side, filters) for side in chosen}
            rows = list(_rows(comparison, query, filters, grader))
    return viewer.render(
        "compare.html",
        400 if problem else 200,
        by=by,
        options=options,
        offer=offer,
        chosen=chosen,
        filters=filters,
        comparison=comparison,
        rows=rows,
        listed=listed,
        grader=grader,
        problem=problem,
    )


async def _options(viewer: Viewer, offer: Offer, by: str) -> list[str]:
    if by in COMPARED:
        return offer.values[by]
    with suppress(ValidationError):
        query = BreakdownQuery(by=by, measures=["run/errors"], limit=MOST_LISTED)
        return [one.value for one in (await viewer.call(causes.breakdown, query)).groups[::-1] if one.value]
    raise BadQueryError("by: there is no such dimension")


def _sessions_of(query: CompareQuery, name: str, filters: UrlFilters) -> UrlFilters:
    side, listed = query.side(getattr(query, name)), filters.at("/sessions", _OWN)
    if query.by == "time" and side.ts_from and side.ts_to:
        return listed.adding([("ts_from", format_time(side.ts_from)), ("ts_to", format_time(side.ts_to))])
    return listed.narrowed_to(Grouping.read(query.by), getattr(query, name))


def _rows(comparison: Comparison, query: CompareQuery, filters: UrlFilters, grader: Grader) -> Iterator[Row]:
    """Scores in 0..1 share a scale, so that their intervals can be compared by eye."""
    listed = _sessions_of(query, "candidate", filters)
    unit_ends = [
        abs(end) for one in comparison.compared if grader.is_unit(one.key) for end in one.interval or ()
    ]
    for score in comparison.compared:
        reach = max([*(unit_ends if grader.is_unit(score.key) else map(abs, score.interval or ())), 0]) or 1
        sort = worst_first(score.key, lower_is_better=score.lower_is_better)
        url = listed.url(score_filters=write_score_range(score.key), sort=sort)
        why = filters.at("/why", ("time_field", "measures", "all_tasks")).url(measure=score.key)
        yield Row(score, Scale(-reach, reach), url, why)


@router.post("/compare/direction")
async def set_direction(
    viewer: SignedIn, measure: Annotated[str, Form()] = "", lower_is_better: Annotated[bool, Form()] = False
) -> Response:
    await viewer.call(measures.change, measure, MeasureChange(lower_is_better=lower_is_better))
    return redirect(viewer.filters("/compare").adding([], without=["lower_is_better"]).url())


@router.get("/compare/task")
async def task_page(viewer: SignedIn, measure: str = "", task: str = "", agent: str = "") -> Response:
    """Of several trials it shows the two that lie furthest apart in the way that the task moved."""
    viewer.must_be_able_to(service.compare, sessions.export)
    filters = viewer.filters("/compare").adding([], without=("measure", "task", "agent"))
    query = filters.query(CompareQuery, time_field="started_at")
    of_task: dict[str, Any] = {"task_id": [task], **({"agent_id": [agent]} if agent else {})}
    trials = {
        side: await _trials(viewer, query, side, of_task, measure) for side in ("baseline", "candidate")
    }
    old, new = (sum(value for value, *_ in its) / len(its) for its in trials.values())
    runs = []
    for side, its in trials.items():
        value, key, evaluation = (max if (side == "baseline") == (new < old) else min)(
            its, key=lambda one: one[0]
        )
        transcript = await viewer.call(sessions.export, evaluation.session_id, folded=True)
        steps = await asyncio.to_thread(_steps, transcript)
        runs.append(Run(side, value, (evaluation.reasoning or {}).get(key), evaluation, len(its), steps))
    grader = (await viewer.call(evaluations.grader)).over((measure, run.value) for run in runs)
    return viewer.render(
        "compare_task.html",
        filters=filters,
        query=query,
        measure=measure,
        task=task,
        agent=agent,
        has_score=write_score_range(measure),
        listed={
            side: _sessions_of(query, side, filters.adding([], ("task_id", "agent_id"))) for side in trials
        },
        runs=runs,
        grader=grader,
    )


async def _trials(
    viewer: Viewer, query: CompareQuery, side: str, of_task: dict[str, Any], measure: str
) -> list[tuple[float, str, Evaluation]]:
    fields = {**dict(query.side(getattr(query, side))), **of_task, "limit": EvaluationQuery.cap}
    page = await viewer.call(evaluations.page, EvaluationQuery.model_construct(**fields))
    newest = {(one.session_id, one.evaluator): one for one in reversed(page.evaluations)}
    found = [
        (float(value), key, one)
        for one in newest.values()
        for key, value in (one.scores or {}).items()
        if name_of(one.evaluator, key) == measure and isinstance(value, int | float)
    ]
    if not found:
        raise NotFoundError(f"the {side} has no run of that task with that score")
    return found


def _steps(transcript: bytes) -> list[Turn | ToolCall]:
    """What was said and what was called, in the order in which it happened."""
    run = EvalRequest.model_validate(load_payload(transcript.decode()))
    said = [turn for turn in run.conversation.turns if turn.text and turn.role not in ("system", "tool")]
    steps: list[Turn | ToolCall] = [*said, *run.conversation.tool_calls]
    places = {event.id: place for place, event in enumerate(run.events)}
    return sorted(steps, key=lambda step: places[step.event_id])
