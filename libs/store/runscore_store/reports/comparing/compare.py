"""Puts a comparison together."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import select, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import Comparison, Gaps, NotCompared, PerSide
from runscore_contracts.figures import count_with_noun
from runscore_contracts.measures import measure_name
from runscore_contracts.queries.reports import CompareQuery
from runscore_contracts.states import EvaluationStatus
from runscore_domain import facets, gate
from runscore_domain.statistics import compare_means
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.bursts import load_bursts
from runscore_store.reports.commonest import KeysInView, load_keys_in_view
from runscore_store.reports.comparing import units
from runscore_store.reports.comparing.gaps import count_gaps
from runscore_store.reports.comparing.sides import by_any_result, count_shared_sessions
from runscore_store.reports.spend import load_spend
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.resolving import readable_measure, resolve_measures, split_names
from runscore_store.slicing.selecting import result_conditions, select_scores, select_values
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow

_SEARCHED_FOR_KEYS = 1000
_MOST_VERSIONS = 10


async def load_comparison(database: Database, sides: dict[str, Slice], query: CompareQuery) -> Comparison:
    """The sides are `baseline` and `candidate`, in that order."""
    slices, scope = list(sides.values()), sides["candidate"].scope
    async with database.snapshot(scope) as session:
        names = {
            field: await split_names(session, scope, facets.SCORE_KEY, getattr(query, field))
            for field in ("lower_is_better", "measures", "featured_keys")
        }
        query = query.model_copy(update=names)
        asked = await resolve_measures(session, slices[1], query.measures, "measures")
        asked += [readable_measure(slices[1], name) for name in query.featured_keys]
        of_runs = {one.name: one for one in asked if not one.evaluator}
        shared = await count_shared_sessions(session, slices)
        pairs_runs = shared > 0 and query.tells_results_apart
        bursts = await load_bursts(session, list(map(by_any_result, slices)), share_runs=pairs_runs)
        # A run with no result has no version and no text score, so by those it is on neither side.
        overall, of_each = await count_gaps(session, sides, bursts, with_unscored=not query.is_of_results)
        featured = query.featured_keys
        in_view = KeysInView(featured) if featured else await load_keys_in_view(session, slices)
        values = [
            units.SideValues(
                _select_compared(side, in_view, of_runs.values()).subquery().c, its_bursts, query.by
            )
            for side, its_bursts in zip(slices, bursts, strict=True)
        ]
        evidence = await units.load_evidence(session, values, pairs_runs=pairs_runs)
        newest = {name: await _load_newest_answers(session, side) for name, side in sides.items()}
        costs = {
            name: await load_spend(session, by_any_result(side).including_unscored())
            for name, side in sides.items()
        }
    not_compared: NotCompared = {
        one.key: "only_baseline" if one.baseline.runs else "only_candidate"
        for one in evidence
        if not (one.baseline.runs and one.candidate.runs)
    }
    answers = chain(*newest.values())
    keys = {measure_name(evaluator, key) for evaluator, scores, _ in answers for key in scores or {}}
    stated = {name: sorted({row[2] for row in rows if row[2]}) for name, rows in newest.items()}
    keys &= set(in_view.keys or keys)
    for key in sorted(keys - {one.key for one in evidence} - not_compared.keys()):
        not_compared[key] = "not_a_number"

    def is_better_lower(key: str) -> bool | None:
        """None stands for a direction that nobody has given."""
        return key in query.lower_is_better or Measure.named(slices[1], key).definition.lower_is_better

    # The first call imports SciPy, which takes a second.
    scores = await asyncio.to_thread(compare_means, evidence, is_better_lower)
    unpriced = gate.withdraw_cost_verdict_if_unpriced(scores, *costs.values()) if gate.COST in of_runs else []
    compared = [one for one in scores if one.key not in not_compared]
    runs = PerSide(
        **{name: max(cost.sessions, getattr(overall.expected, name)) for name, cost in costs.items()}
    )
    filters = {one.name: one.filters for one in slices[1].evaluators}
    return Comparison(
        **dict(overall),
        scores=scores,
        not_compared=not_compared,
        keys_left_out=in_view.left_out,
        on_both_sides=0 if pairs_runs else shared,
        evaluators=of_each,
        evaluator_versions={name: versions[:_MOST_VERSIONS] for name, versions in stated.items()},
        caveats=list(_caveats(query, slices[0], newest, overall, shared)),
        spend=costs,
        gate=gate.decide_gate(
            compared, not_compared, overall, of_each, query, in_view.left_out, unpriced, runs, filters
        ),
    )


def _select_compared(side: Slice, in_view: KeysInView, of_runs: Iterable[Measure]) -> Any:
    scores = select_scores(side).where(*in_view.conditions_on(ScoreRow.key))
    return union_all(scores, *(select_values(side, measure, ended_only=True) for measure in of_runs))


def _caveats(
    query: CompareQuery, baseline: Slice, newest: dict[str, Sequence[Any]], gaps: Gaps, shared: int
) -> Iterator[str]:
    """Yields what else than the thing that is compared could lie behind a difference."""
    if query.by == "model":
        yield "A run counts with all of its cost and tokens, also where it used other models. A breakdown splits them."
    if query.by.startswith("score:"):
        yield "The sides are picked by a score, so only its evaluator's scores are compared, unless others are named."
    if baseline.filter.also_scored_by:
        yield f"Only the {count_with_noun(shared, 'run')} that both versions have scored are compared."
    elif query.by == "evaluator_version" and shared < min(gaps.sessions.baseline, gaps.sessions.candidate):
        yield "The versions scored different runs, and a difference may lie in those. A backfill would tell."
    if query.by != "evaluator_version":
        sides = [{(row[0], row[2]) for row in rows if row[2]} for rows in newest.values()]
        for name in sorted(set.intersection(*({evaluator for evaluator, _ in side} for side in sides))):
            versions = (sorted(its for evaluator, its in side if evaluator == name) for side in sides)
            old, new = (", ".join(each[:_MOST_VERSIONS]) for each in versions)
            if old != new:
                changed = f"The sides were scored by different versions of {name}: {old} against {new}."
                yield f"{changed} A difference may lie in that, so filter on one version, or backfill."


async def _load_newest_answers(session: AsyncSession, side: Slice) -> Sequence[Any]:
    """Returns their evaluators, scores and versions. Only scores that are numbers have a table of their own."""
    result = EvaluationRow
    answers = select(col(result.evaluator), col(result.scores), col(result.evaluator_version))
    answers = answers.where(*result_conditions(side), col(result.status) == EvaluationStatus.DONE)
    newest = answers.order_by(col(result.completed_at).desc(), col(result.position).desc())
    return await fetch_rows(session, newest.limit(_SEARCHED_FOR_KEYS))
