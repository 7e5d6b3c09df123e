"""The comparison pages."""

import asyncio
from typing import Annotated

from fastapi import Form, Response

from runscore_contracts.comparisons import ScoreComparison
from runscore_contracts.conversation.turns import ToolCall, Turn
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.fields import Text
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.measures import MeasureChange
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_contracts.queries.reports import CompareQuery
from runscore_contracts.queries.syntax import Grouping
from runscore_contracts.times import parse_duration
from runscore_domain.errors import BadQueryError
from runscore_query.analysis import service
from runscore_query.evaluations import service as evaluations
from runscore_query.measures import service as measures
from runscore_query.sessions import service as sessions
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_SIDES = ("baseline", "candidate")
_OWN = (
    "by",
    *_SIDES,
    "lower_is_better",
    "time_field",
    "measures",
    "featured_keys",
    "all_tasks",
    "some_tasks",
)


@router.get("/compare")
async def compare_page(viewer: SignedIn) -> Response:
    filters = viewer.url_filters("/compare")
    by = filters.last_value_of("by") or "release"
    options = await _list_side_options(viewer, filters, by)
    chosen = {
        "baseline": filters.last_value_of("baseline") or "".join(list(options)[-2:-1]),
        "candidate": filters.last_value_of("candidate") or "".join(list(options)[-1:]),
    }
    filters = filters.with_pairs([("by", by), *chosen.items()], without=("by", *_SIDES))
    if filters.is_untidy:
        return redirect(filters.url())
    grader, report, problem = await viewer.call(evaluations.load_grader), None, None
    if all(chosen.values()) and chosen["baseline"] != chosen["candidate"]:
        try:
            query = filters.parse_as(CompareQuery, time_field="started_at")
            report = await viewer.call(service.compare_evaluations, query)
        except BadQueryError as error:
            problem = str(error)
    compared = report.figures.compared if report else []
    means = ((one.key, side.avg) for one in compared for side in (one.baseline, one.candidate))
    grader = grader.with_values_in_view(means)
    return viewer.render(
        "compare.html",
        400 if problem else 200,
        by=by,
        options=options,
        offer=await viewer.call(evaluations.load_filter_offer, filters.pairs),
        chosen=chosen,
        filters=filters,
        report=report,
        scales=_interval_scales(compared, grader),
        grader=grader,
        problem=problem,
    )


async def _list_side_options(viewer: Viewer, filters: UrlFilters, by: str) -> dict[str, str]:
    """Returns the sides to choose from, each with what to call it. The last two are the default sides."""
    if by == "time":
        week = parse_duration("7d")
        return {f"{end - week:%FT%H:%M}..{end:%FT%H:%M}": "" for end in (viewer.now - week, viewer.now)}
    try:
        Grouping.parse(by)
    except ValueError:
        raise BadQueryError("by: there is no such dimension") from None
    within = filters.comparing_by(by).with_pairs([], _OWN).parse_as(EvaluationFilter, time_field="started_at")
    return await viewer.call(service.list_side_options, by, within.as_session_filter("newest"))


def _interval_scales(compared: list[ScoreComparison], grader: Grader) -> dict[str, Scale]:
    """Scores in 0..1 share a scale, so that their intervals can be compared by eye."""
    reaches = {one.key: max(map(abs, one.interval or [0])) for one in compared}
    shared = max((reach for key, reach in reaches.items() if grader.is_unit(key)), default=0)
    reaches = {key: (shared if grader.is_unit(key) else reach) or 1 for key, reach in reaches.items()}
    return {key: Scale(-reach, reach) for key, reach in reaches.items()}


@router.post("/compare/direction")
async def set_direction(
    viewer: SignedIn, measure: Annotated[str, Form()] = "", lower_is_better: Annotated[bool, Form()] = False
) -> Response:
    await viewer.call(measures.change_measure, measure, MeasureChange(lower_is_better=lower_is_better))
    return redirect(viewer.url_filters("/compare").with_pairs([], without=["lower_is_better"]).url())


@router.get("/compare/task")
async def task_page(viewer: SignedIn, measure: Text = "", task: Text = "", agent: Text = "") -> Response:
    viewer.must_be_able_to(service.compare_evaluations, sessions.export_transcript)
    filters = viewer.url_filters("/compare").with_pairs([], without=("measure", "task", "agent"))
    query = filters.parse_as(CompareQuery, time_field="started_at")
    trials = await viewer.call(service.find_furthest_trials, query, measure, task, agent)
    runs = []
    for side, trial in trials.items():
        transcript = await viewer.call(sessions.export_transcript, trial.session_id, folded=True)
        runs.append((side, trial, await asyncio.to_thread(_turns_and_tool_calls, transcript)))
    values = ((measure, one.value) for one in trials.values())
    grader = (await viewer.call(evaluations.load_grader)).with_values_in_view(values)
    return viewer.render(
        "compare_task.html", filters=filters, query=query, name=measure, task=task, runs=runs, grader=grader
    )


def _turns_and_tool_calls(transcript: bytes) -> list[Turn | ToolCall]:
    """What was said and what was called, in the order in which it happened."""
    run = EvalRequest.model_validate(parse_payload(transcript.decode()))
    said = [turn for turn in run.conversation.turns if turn.text and turn.role not in ("system", "tool")]
    steps: list[Turn | ToolCall] = [*said, *run.conversation.tool_calls]
    places = {event.id: place for place, event in enumerate(run.events)}
    return sorted(steps, key=lambda step: places[step.event_id])
