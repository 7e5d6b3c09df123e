"""Conditions on evaluations' scores."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from sqlalchemy import (
    ColumnElement,
    case,
    exists,
    or_,
    true,
)
from sqlalchemy.orm import aliased
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts import measures
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.fields import split_commas
from runscore_contracts.queries.filters import CommonFilter
from runscore_contracts.queries.syntax import ScoreRange, parse_score_ranges, values_by_key
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.slicing.basics import Conditions, one_of, one_of_unbounded
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow


async def of_runs(session: AsyncSession, scope: Scope, names: Iterable[str]) -> list[str]:
    """Those that are measures of the run. A score of that very name wins."""
    found = [name for name in names if measures.is_of_a_run(name)]
    return [name for name in found if name not in (await of_results(session, scope)).defaults_keys]


async def split_ranges(
    session: AsyncSession, scope: Scope, query: CommonFilter
) -> tuple[list[ScoreRange], list[str]]:
    """Those of the run, and the entries of the rest."""
    ranges = parse_score_ranges(query.score_filters)
    own = await of_runs(session, scope, (one.key for one in ranges))
    others = [entry for entry, one in zip(query.score_filters, ranges, strict=True) if one.key not in own]
    return [one for one in ranges if one.key in own], others


async def unshadowed(
    session: AsyncSession, scope: Scope, query: CommonFilter, evaluator: Any, key: Any
) -> Conditions:
    """Leaves out another evaluator's measure where `default` has a key of that very name."""
    known = await of_results(session, scope)
    if not known.defaults_keys or (
        query.evaluator and DEFAULT_EVALUATOR not in split_commas(query.evaluator)
    ):
        return []
    return [or_(evaluator == DEFAULT_EVALUATOR, ~one_of(key, known.defaults_keys))]


async def by_scores(session: AsyncSession, scope: Scope, query: CommonFilter) -> Conditions:
    """They keep the results of their own evaluators, or of those named. Another's score is the session's latest."""
    tests: list[tuple[str, Callable[[Any], ColumnElement[bool]]]] = [
        (wanted.key, partial(_has_score, wanted))
        for wanted in parse_score_ranges((await split_ranges(session, scope, query))[1])
    ]
    tests += [
        (key, partial(has_category, key, values)) for key, values in values_by_key(query.category).items()
    ]
    known = await of_results(session, scope) if tests else None
    if known is None or len(known.evaluators) < 2:
        return [test(EvaluationRow) for _, test in tests]

    named = split_commas(query.evaluator)
    defaults_keys = known.defaults_keys if not named or DEFAULT_EVALUATOR in named else []
    owners = [measures.evaluator_of(key, defaults_keys) for key, _ in tests]
    kept = sorted(set(named or owners))
    found = [one_of(EvaluationRow.evaluator, kept)]
    for owner, (_, test) in zip(owners, tests, strict=True):
        other = aliased(EvaluationRow)
        of_session = exists().where(
            col(other.session_id) == EvaluationRow.session_id,
            col(other.org_id) == scope.org_id,
            col(other.evaluator) == owner,
            col(other.is_latest),
            test(other),
        )
        own_or_others = case((col(EvaluationRow.evaluator) == owner, test(EvaluationRow)), else_=of_session)
        found.append(test(EvaluationRow) if kept == [owner] else own_or_others)
    return found


def _has_score(wanted: ScoreRange, evaluation: Any) -> ColumnElement[bool]:
    score = aliased(ScoreRow)
    return exists().where(
        col(score.evaluation) == evaluation.position,
        one_of_unbounded(score.key, [wanted.key]),
        col(score.value).between(wanted.low, wanted.high),
    )


def has_category(key: str, values: list[str] | None, evaluation: Any) -> ColumnElement[bool]:
    category = aliased(CategoryRow)
    return exists().where(
        col(category.evaluation) == evaluation.position,
        col(category.key) == key,
        true() if values is None else one_of(category.value, values),
    )
