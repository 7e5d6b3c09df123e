"""The comparison page."""

from collections.abc import Iterator
from typing import NamedTuple

from fastapi import Response

from runscore_contracts.analysis import Comparison, ScoreComparison
from runscore_contracts.times import format_time, parse_duration
from runscore_domain.dimensions import DIMENSIONS
from runscore_domain.filters import CompareQuery
from runscore_query.analysis import service
from runscore_query.evaluations import service as evaluations
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.shell import SignedIn, page_router
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_OWN = ("by", "baseline", "candidate", "lower_is_better", "time_field")


class Row(NamedTuple):
    score: ScoreComparison
    scale: Scale
    worst_url: str


@router.get("/compare")
async def compare_page(viewer: SignedIn) -> Response:
    params = viewer.request.query_params
    filters, by = viewer.filters("/compare"), params.get("by", "release")
    offered = await viewer.call(evaluations.choices)
    now, week = viewer.now, parse_duration("7d")
    windows = [f"{end - week:%FT%H:%M}..{end:%FT%H:%M}" for end in (now - week, now)]
    options = offered[by] if by in DIMENSIONS else windows
    chosen = {
        "baseline": params.get("baseline") or "".join(options[-2:-1]),
        "candidate": params.get("candidate") or "".join(options[-1:]),
    }
    grader, comparison, rows = await viewer.call(evaluations.grader), None, []
    if all(chosen.values()) and chosen["baseline"] != chosen["candidate"]:
        lower = params.getlist("lower_is_better") or [
            *filter(grader.lower_is_better, await viewer.call(evaluations.score_keys))
        ]
        query = filters.query(
            CompareQuery, by=by, **chosen, lower_is_better=lower[:200], time_field="started_at"
        )
        comparison = await viewer.call(service.compare, query)
        rows = list(_rows(comparison, query, filters, grader))
    narrowed = filters.adding([], without=_OWN)
    return viewer.render(
        "compare.html",
        by=by,
        options=options,
        offered=offered,
        chosen=chosen,
        narrowed=narrowed,
        comparison=comparison,
        rows=rows,
        grader=grader,
    )


def _rows(comparison: Comparison, query: CompareQuery, filters: UrlFilters, grader: Grader) -> Iterator[Row]:
    """Scores in 0..1 share a scale, so that their intervals can be compared by eye."""
    side = query.side(query.candidate)
    of_candidate: list[tuple[str, str]] = [(query.by, query.candidate)]
    if query.by == "time" and side.ts_from and side.ts_to:
        of_candidate = [("ts_from", format_time(side.ts_from)), ("ts_to", format_time(side.ts_to))]
    sessions = filters.adding([*of_candidate, ("evaluated", "any")], without=_OWN)
    unit_ends = [
        abs(end) for one in comparison.scores if grader.is_unit(one.key) for end in one.interval or ()
    ]
    for score in comparison.scores:
        reach = max([*(unit_ends if grader.is_unit(score.key) else map(abs, score.interval or ())), 0]) or 1
        mean = score.candidate.avg
        worst = f"{score.key}:{mean!r}.." if score.key in query.lower_is_better else f"{score.key}:..{mean!r}"
        yield Row(
            score,
            Scale(-reach, reach),
            "" if mean is None or "," in score.key else sessions.url("/sessions", score_filters=worst),
        )
