"""The comparison page."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from fastapi import Response

from runscore_contracts.api import Comparison, ScoreComparison
from runscore_contracts.states import Permission
from runscore_contracts.times import format_time, parse_duration
from runscore_domain.filters import CompareQuery
from runscore_query.web.charts import Scale
from runscore_query.web.choices import choices
from runscore_query.web.grading import Grader
from runscore_query.web.shell import SignedIn, page_router
from runscore_query.web.url_filters import UrlFilters
from runscore_store.analysis.compare import compare
from runscore_store.facets import names as facets
from runscore_store.facets.names import Facet

router = page_router()

_BY = {
    "release": Facet.RELEASE,
    "environment": Facet.ENVIRONMENT,
    "agent_id": Facet.SESSION_AGENT,
    "evaluator_version": Facet.EVALUATOR_VERSION,
}
_OWN = ("by", "baseline", "candidate", "lower_is_better", "time_field")


class Row(NamedTuple):
    score: ScoreComparison
    scale: Scale
    worst_url: str


@router.get("/compare")
async def compare_page(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_READ)
    database, params = viewer.backends.database, viewer.request.query_params
    filters, by = UrlFilters.read("/compare", params), params.get("by", "release")
    offered = await choices(database, *_BY.values())
    now, week = datetime.now(UTC).replace(microsecond=0), parse_duration("7d")
    windows = [f"{end - week:%FT%H:%M}..{end:%FT%H:%M}" for end in (now - week, now)]
    options = offered[_BY[by]] if by in _BY else windows
    chosen = {
        "baseline": params.get("baseline") or "".join(options[-2:-1]),
        "candidate": params.get("candidate") or "".join(options[-1:]),
    }
    grader, comparison, rows = await Grader.load(database), None, []
    if all(chosen.values()) and chosen["baseline"] != chosen["candidate"]:
        lower = params.getlist("lower_is_better") or [
            *filter(grader.lower_is_better, await facets.values(database, Facet.SCORE_KEY))
        ]
        query = filters.query(
            CompareQuery, by=by, **chosen, lower_is_better=lower[:200], time_field="started_at"
        )
        comparison = await compare(database, query)
        rows = list(_rows(comparison, query, filters, grader))
    narrowed = UrlFilters("/compare", tuple(pair for pair in filters.pairs if pair[0] not in _OWN))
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
    sessions = UrlFilters("/sessions", filters.pairs).adding(
        [*of_candidate, ("evaluated", "any")], without=_OWN
    )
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
            "" if mean is None or "," in score.key else sessions.url(score_filters=worst),
        )
