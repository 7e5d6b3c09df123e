"""Which of a session's results count in a slice, as conditions on a result's own row."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sqlalchemy import ARRAY, DateTime, Text, and_, case, exists, func, literal, or_, select, true, tuple_
from sqlalchemy.orm import aliased
from sqlmodel import col

from runscore_contracts import measures
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.queries.syntax import values_by_key
from runscore_contracts.states import EvaluationStatus
from runscore_store.slicing import operators
from runscore_store.slicing.operators import Condition, Conditions, one_of, one_of_unbounded, same_session
from runscore_store.slicing.slice import RESULT_DIMENSIONS, Slice, VersionSpan
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow


def counted_result_conditions(slice: Slice, result: Any) -> Conditions:
    """A filter on scores keeps the results of those scores' evaluators, or else of the evaluators that are named."""
    found = _selection_conditions(slice, result)
    tests = _score_tests_by_evaluator(slice, result)
    kept = slice.filter.evaluator or sorted(tests)
    if kept:
        found.append(one_of(result.evaluator, kept))
    for owner, own_tests in tests.items():
        if kept == [owner]:
            found += own_tests
            continue
        # Another evaluator's score is read from the session's latest result by that evaluator.
        other: Any = aliased(EvaluationRow)
        is_its_latest = *same_session(other, result), other.evaluator == owner, other.is_latest
        in_latest = exists().where(*is_its_latest, *_score_tests_by_evaluator(slice, other)[owner])
        in_latest = in_latest.correlate_except(other)
        found.append(case((result.evaluator == owner, and_(*own_tests)), else_=in_latest))
    if slice.filter.status:
        found.append(result.status.in_(slice.filter.status))
    return found


def measured_result_conditions(slice: Slice, result: Any, evaluator: str) -> Conditions:
    """Picks the one result by an evaluator that gives a session its scores.

    That is the result that counts, or the newest of several; or the latest, if the evaluator is not in view.
    """
    if not slice.counts_results_by(evaluator):
        return [result.is_latest == true()]
    if slice.filter.evaluated != "any":
        return _selection_conditions(slice, result)

    def has_scores_that_count(one: Any) -> Conditions:
        own_tests = _score_tests_by_evaluator(slice, one)[evaluator]
        return [one.status == EvaluationStatus.DONE, *_selection_conditions(slice, one), *own_tests]

    return _newest_conditions(result, has_scores_that_count)


def unshadowed_conditions(slice: Slice, evaluator: Any, key: Any) -> Conditions:
    """Leaves out another evaluator's score where `default` has a key of that very name."""
    keys = slice.literal_keys
    return [or_(evaluator == DEFAULT_EVALUATOR, ~one_of(key, keys))] if keys else []


def _selection_conditions(slice: Slice, result: Any) -> Conditions:
    """Picks among one evaluator's results of a session, by version, by time and by order."""

    def is_in_view(one: Any) -> Conditions:
        named = {name: getattr(slice.filter, name) for name in RESULT_DIMENSIONS}
        versions = named.pop("evaluator_version")
        of_a_version = [_is_of_a_version(slice, one, versions)] if versions else []
        times = slice.filter.evaluated_from, slice.filter.evaluated_to
        in_time = operators.time_conditions(one.completed_at, *times)
        return [*operators.dimension_conditions(one, named), *of_a_version, *in_time]

    if slice.counts_only_the_latest:
        found = [*is_in_view(result), result.is_latest == true()]
    elif slice.filter.evaluated == "any":
        found = is_in_view(result)
    else:
        found = _newest_conditions(result, is_in_view)
    if slice.filter.also_scored_by:
        other: Any = aliased(EvaluationRow)
        is_its_own = *same_session(other, result), other.evaluator == result.evaluator
        is_wanted = _is_of_a_version(slice, other, slice.filter.also_scored_by)
        found.append(exists().where(*is_its_own, is_wanted).correlate_except(other))
    return found


def is_later(one: Any, other: Any) -> Condition:
    """Returns whether one result is later than the other. A posted result may be dated before those stored earlier."""
    return tuple_(one.completed_at, one.position) > tuple_(other.completed_at, other.position)


def _newest_conditions(result: Any, conditions_for: Callable[[Any], Conditions]) -> Conditions:
    """The result meets the conditions, and no later one of its session and its evaluator does."""
    later = aliased(EvaluationRow)
    is_its_own = *same_session(later, result), later.evaluator == result.evaluator
    has_a_later = exists().where(*is_its_own, is_later(later, result), *conditions_for(later))
    return [*conditions_for(result), ~has_a_later.correlate_except(later)]


def _is_of_a_version(slice: Slice, result: Any, versions: list[str]) -> Condition:
    """Given the spans, a failure belongs to the version that its evaluator answered with nearest to its time."""
    states_one = one_of_unbounded(result.evaluator_version, versions)
    if not slice.version_spans:
        return states_one
    types: list[Any] = [Text, Text, DateTime(timezone=True), DateTime(timezone=True)]
    columns = zip(*slice.version_spans, strict=True)
    arrays = (literal(list(values), ARRAY[Any](kind)) for values, kind in zip(columns, types, strict=True))
    spans = func.unnest(*arrays).table_valued(*VersionSpan._fields).render_derived()
    at = result.completed_at
    distance = func.greatest(spans.c.first - at, at - spans.c.last, at - at)
    nearest = select(spans.c.version).where(spans.c.evaluator == result.evaluator).correlate_except(spans)
    version = nearest.order_by(distance, spans.c.first.desc()).limit(1).scalar_subquery()
    has_failed = result.status != EvaluationStatus.DONE, result.evaluator_version.is_(None)
    return or_(states_one, and_(*has_failed, one_of(version, versions)))


def _score_tests_by_evaluator(slice: Slice, result: Any) -> defaultdict[str, Conditions]:
    tests: defaultdict[str, Conditions] = defaultdict(list)

    def add(table: Any, key: str, test: Condition) -> None:
        its_row = exists().where(table.evaluation == result.position, one_of_unbounded(table.key, [key]))
        owner = measures.evaluator_of_measure(key, slice.literal_keys)
        tests[owner].append(its_row.where(test).correlate_except(table))

    for key, low, high in slice.wanted_score_ranges:
        score = aliased(ScoreRow)
        add(score, key, col(score.value).between(low, high))
    for key, values in values_by_key(slice.filter.category).items():
        category = aliased(CategoryRow)
        add(category, key, one_of(category.value, values))
    return tests
