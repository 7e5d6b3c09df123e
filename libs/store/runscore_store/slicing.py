"""The only place where a filter becomes SQL. Every list of conditions starts with the scope's organisation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Text,
    and_,
    any_,
    bindparam,
    case,
    exists,
    false,
    func,
    literal_column,
    or_,
    true,
)
from sqlalchemy.orm import Mapped, aliased
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.fields import split_commas
from runscore_contracts.jsontext import without_nul
from runscore_contracts.states import Permission
from runscore_domain import measures
from runscore_domain.dimensions import ALL_OF, DIMENSIONS, Source, columns_of, trait
from runscore_domain.errors import BadQueryError
from runscore_domain.filters import (
    EvaluationFilter,
    EventFilter,
    Grouping,
    JobQuery,
    ScoreRange,
    SessionFilter,
    Slice,
    is_pair,
    parse_score_ranges,
    values_by_key,
    write_pair,
)
from runscore_store.analysis.tables import TallyRow
from runscore_store.columns import INDEXED_CHARACTERS, listed
from runscore_store.evaluations.tables import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.evaluators.tables import EvaluatorRow
from runscore_store.events import search
from runscore_store.events.tables import EventRow
from runscore_store.facets.names import of_results
from runscore_store.facets.tables import FacetRow
from runscore_store.jobs.tables import JobRow
from runscore_store.measures.values import has_a_value, of_a_run
from runscore_store.scope import Scope
from runscore_store.sessions import states
from runscore_store.sessions.tables import SessionRow, has_any_trait

Conditions = list[ColumnElement[bool]]

# An allow-list, so that a filter which the tallies have never heard of is answered from the rows.
_TALLIED = {"ts_from", "ts_to", "time_field", "latest_per_session"} | {
    dimension.name for dimension in DIMENSIONS.values() if dimension.is_tallied
}
# A list of sessions is narrowed by an evaluator only together with one of these.
_OF_AN_EVALUATION = {"status", "score_filters", "category", *columns_of(Source.EVALUATION)} - {"evaluator"}

_OF_ITS_OWN = {"status", "evaluation_state", "evaluated_from", "evaluated_to"}
_PLACE_IN_SAMPLES = literal_column(
    "('x' || left(encode(sha256(convert_to(sessions.session_id, 'UTF8')), 'hex'), 8))::bit(32)::bigint",
    BigInteger,
)


def within(
    filters: Mapping[str, list[str]], sample_rate: float
) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Whether a session is within an evaluator's filters, and its sample. A smaller sample lies within a larger."""
    matches = [_has_value(SessionRow, name, values) for name, values in filters.items()]
    in_filters = func.coalesce(and_(*matches), false()) if matches else true()
    return in_filters, true() if sample_rate >= 1 else round(sample_rate * 2**32) > _PLACE_IN_SAMPLES


def reach_of(evaluator: EvaluatorRow) -> states.Reach:
    return states.Reach(evaluator, *within(evaluator.filters, evaluator.sample_rate))


def awaits(evaluator: EvaluatorRow) -> ColumnElement[bool]:
    """Whether a session is within its filters and its sample, and has no result from it."""
    has_result = states.its_row(EvaluationRow, evaluator.lane).where(col(EvaluationRow.is_latest))
    return and_(*within(evaluator.filters, evaluator.sample_rate), ~has_result)


def in_view(evaluators: Sequence[EvaluatorRow], named: list[str]) -> list[EvaluatorRow]:
    """Those that a session's state is about. One that is off counts only if it is named, or all are."""
    if named:
        return [one for one in evaluators if one.name in split_commas(named)]
    return [one for one in evaluators if one.endpoint] or list(evaluators)


async def sessions(
    session: AsyncSession,
    scope: Scope,
    query: SessionFilter,
    evaluators: Sequence[EvaluatorRow],
    part: states.Part = states.WHOLE,
) -> Conditions:
    """The caller applies the order and `part.most`."""
    found = [
        col(SessionRow.org_id) == scope.org_id,
        *_as_a_list("sessions.started_at", query),
        *await _by_name(session, scope, SessionRow, query, "session_id"),
        *await _by_dimension(session, scope, SessionRow, query, Source.SESSION),
        *await _of_the_run(session, scope, query),
        *between(col(SessionRow.started_at), query.ts_from, query.ts_to),
        *part.conditions(col(SessionRow.started_at), col(SessionRow.session_id)),
    ]
    unknown = set(split_commas(query.evaluator)) - {one.name for one in evaluators}
    if unknown and not unknown <= set((await of_results(session, scope)).evaluators):
        raise BadQueryError("evaluator: none has that name, or has had")
    if query.search:
        scope.require(Permission.EVENTS_READ)
        found.append(await _is_found_by(session, scope, query.search))
    if query.failed_tool:
        found += _has_an_error_in(query.failed_tool)
    if query.unpriced:
        found.append(col(SessionRow.unpriced_calls) > 0)
    _, of_scores = await _ranges(session, scope, query)
    query = query.model_copy(update={"score_filters": of_scores})
    asked = query.in_use(SessionFilter) & _OF_AN_EVALUATION
    if query.evaluated == "not_yet":
        found.append(
            or_(false(), *(awaits(one) for one in in_view(evaluators, query.evaluator) if one.endpoint))
        )
    if asked or query.evaluated in ("latest", "any") or query.evaluated_from or query.evaluated_to:
        wanted = EvaluationFilter(
            **{name: getattr(query, name) for name in (*asked, "evaluator")},
            ts_from=query.evaluated_from,
            ts_to=query.evaluated_to,
            latest_per_session=query.evaluated != "any",
        )
        its_own = col(EvaluationRow.session_id) == SessionRow.session_id
        found.append(
            exists().where(its_own, *await evaluations(session, scope, wanted)).correlate(SessionRow)
        )
    if query.evaluation_state:
        reaches = list(map(reach_of, in_view(evaluators, query.evaluator)))
        return states.narrowed(
            found, scope.org_id, reaches, query.evaluation_state, part, are_named=bool(query.evaluator)
        )
    return found


def _has_an_error_in(tool: str) -> Conditions:
    its_own = col(EventRow.org_id) == SessionRow.org_id, col(EventRow.session_id) == SessionRow.session_id
    is_its_error = (
        col(EventRow.event_type) == "tool_result",
        col(EventRow.tool_name) == tool,
        col(EventRow.is_error),
    )
    return [has_any_trait("tool", [tool]), exists().where(*its_own, *is_its_error).correlate(SessionRow)]


async def _is_found_by(session: AsyncSession, scope: Scope, terms: list[str]) -> ColumnElement[bool]:
    """A term that is a session's id finds that session alone."""
    as_ids = {without_nul(term.strip()): term for term in terms}
    ours = select(SessionRow.session_id).where(SessionRow.org_id == scope.org_id)
    ids = list(await session.exec(ours.where(col(SessionRow.session_id).in_(as_ids))))
    is_named = one_of(SessionRow.session_id, ids) if ids else false()
    if not (terms := [term for name, term in as_ids.items() if name not in ids]):
        return is_named
    its_own = col(EventRow.org_id) == SessionRow.org_id, col(EventRow.session_id) == SessionRow.session_id
    # As a value, it is asked of one session after another, so the first page does not wait for a search of them all.
    first_hit = (
        select(true())
        .where(*its_own, search.holds_any(terms))
        .correlate(SessionRow)
        .limit(1)
        .scalar_subquery()
    )
    return or_(is_named, first_hit.is_not(None))


def time_of_run(query: EvaluationFilter) -> Mapped[datetime]:
    """In place of a completion, a run has its last event."""
    return col(SessionRow.started_at if query.time_field == "started_at" else SessionRow.last_event_at)


async def behind(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions:
    """The sessions that a filter of evaluations is about."""
    found = await sessions(session, scope, query.of_sessions().model_copy(update={"evaluator": []}), [])
    return [*found, *between(time_of_run(query), query.ts_from, query.ts_to)]


async def of_runs(session: AsyncSession, scope: Scope, names: Iterable[str]) -> list[str]:
    """Those that are measures of the run. A score of that very name wins."""
    found = [name for name in names if measures.is_of_a_run(name)]
    return [name for name in found if name not in (await of_results(session, scope)).defaults_keys]


async def _ranges(session: AsyncSession, scope: Scope, query: Slice) -> tuple[list[ScoreRange], list[str]]:
    """Those of the run, and the entries of the rest."""
    ranges = parse_score_ranges(query.score_filters)
    own = await of_runs(session, scope, (one.key for one in ranges))
    others = [entry for entry, one in zip(query.score_filters, ranges, strict=True) if one.key not in own]
    return [one for one in ranges if one.key in own], others


async def _of_the_run(session: AsyncSession, scope: Scope, query: Slice) -> Conditions:
    """The conditions that only a session's own row can answer."""
    found = await _by_dimension(session, scope, SessionRow, query, Source.TRAIT)
    for name, parameter in ALL_OF.items():
        if given := getattr(query, parameter):
            names = await resolve_names(session, scope, DIMENSIONS[name].facet, given)
            found += [has_any_trait(name, [one]) for one in names]
    if query.without_tool:
        unwanted = await resolve_names(session, scope, "tool_name", query.without_tool)
        found.append(~has_any_trait("tool", unwanted))
    ranges, _ = await _ranges(session, scope, query)
    found += [and_(has_a_value(key), of_a_run(key).between(low, high)) for key, low, high in ranges]
    return found + [_lacks(Grouping.read(by)) for by in query.without]


def _lacks(by: Grouping) -> ColumnElement[bool]:
    if by.parameter in SessionRow.model_fields:
        return col(getattr(SessionRow, by.parameter)).is_(None)
    if by.parameter in columns_of(Source.TRAIT):
        traits = func.unnest(SessionRow.traits).column_valued("trait")
        return ~exists().where(func.starts_with(traits, trait(by.parameter, by.filter_value("")))).correlate(
            SessionRow
        )
    result = aliased(EvaluationRow)
    its_own = col(result.session_id) == SessionRow.session_id, col(result.org_id) == SessionRow.org_id
    has_one = _has_category(by.key, None, result) if by.key else getattr(result, by.parameter).is_not(None)
    return ~exists().where(*its_own, col(result.is_latest), has_one).correlate(SessionRow)


async def to_backfill(
    session: AsyncSession, scope: Scope, query: SessionFilter, evaluator: EvaluatorRow
) -> Conditions:
    """A status or a state is this evaluator's own. Only naming it takes in what its sample leaves out."""
    _, in_filters, in_sample = reach_of(evaluator)
    # A score picks the sessions, also for an evaluator that has not seen them.
    asked = query.in_use(SessionFilter)
    of_any = asked & {"score_filters", "category"} and not asked & _OF_ITS_OWN
    its_own = query.model_copy(update={"evaluator": [] if of_any else [evaluator.name]})
    found = await sessions(session, scope, its_own, [evaluator])
    return [*found, in_filters, true() if query.evaluator else in_sample]


async def evaluations(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions:
    found = [
        col(EvaluationRow.org_id) == scope.org_id,
        *_as_a_list("evaluations.started_at", query),
        *await _by_name(session, scope, EvaluationRow, query, "session_id"),
        *await _by_dimension(session, scope, EvaluationRow, query, Source.SESSION, Source.EVALUATION),
        *between(time_column(query), query.ts_from, query.ts_to),
        *await _by_scores(session, scope, query),
    ]
    if of_the_run := await _of_the_run(session, scope, query):
        its_own = (
            col(SessionRow.session_id) == EvaluationRow.session_id,
            col(SessionRow.org_id) == scope.org_id,
        )
        if query.time_field == "started_at" and (query.ts_from or query.ts_to):
            of_the_run += (
                is_listed("sessions.started_at"),
                *between(col(SessionRow.started_at), query.ts_from, query.ts_to),
            )
        found.append(exists().where(*its_own, *of_the_run).correlate(EvaluationRow))
    if query.status:
        found.append(col(EvaluationRow.status).in_(query.status))
    if query.latest_per_session:
        found.append(col(EvaluationRow.is_latest) == true())
    return found


async def unshadowed(
    session: AsyncSession, scope: Scope, query: Slice, evaluator: Any, key: Any
) -> Conditions:
    """Leaves out another evaluator's measure where `default` has a key of that very name."""
    known = await of_results(session, scope)
    if not known.defaults_keys or (
        query.evaluator and DEFAULT_EVALUATOR not in split_commas(query.evaluator)
    ):
        return []
    return [or_(evaluator == DEFAULT_EVALUATOR, ~one_of(key, known.defaults_keys))]


async def tallies(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions | None:
    """Leaves the times to the caller. None if the filter asks for more than the tallies know."""
    if not query.in_use(EvaluationFilter) <= _TALLIED:
        return None
    found = [
        col(TallyRow.org_id) == scope.org_id,
        col(TallyRow.time_field) == query.time_field,
        *await _by_dimension(session, scope, TallyRow, query, *Source),
    ]
    if query.latest_per_session:
        found.append(col(TallyRow.is_latest) == true())
    return found


async def events(session: AsyncSession, scope: Scope, query: EventFilter) -> Conditions:
    fields = "session_id", "agent_id", "event_type", "environment", "error_type"
    found = [
        col(EventRow.org_id) == scope.org_id,
        *_as_a_list("events.ts", query),
        *await _by_name(session, scope, EventRow, query, *fields),
        *between(col(EventRow.ts), query.ts_from, None),
    ]
    if query.ts_to:
        found.append(col(EventRow.ts) < query.ts_to)
    if query.errored:
        found.append(col(EventRow.is_error) == true())
    if query.search:
        found.append(search.holds_any(query.search))
    if query.search_exclude:
        found.append(~search.holds_any(query.search_exclude))
    return found


async def jobs(session: AsyncSession, scope: Scope, query: JobQuery) -> Conditions:
    found = [
        col(JobRow.org_id) == scope.org_id,
        *await _by_name(session, scope, JobRow, query, "session_id", "evaluator"),
    ]
    if query.status:
        found.append(col(JobRow.status).in_(query.status))
    return found


def time_column(query: EvaluationFilter) -> Mapped[datetime]:
    return col(EvaluationRow.started_at if query.time_field == "started_at" else EvaluationRow.completed_at)


def one_of(column: Any, names: list[str]) -> ColumnElement[bool]:
    # Only plain equality lets Postgres take the order of a page from an index.
    wanted = names[0] if len(names) == 1 else any_(bindparam(None, names, ARRAY(Text)))
    condition: ColumnElement[bool] = column == wanted
    return condition


async def resolve_names(session: AsyncSession, scope: Scope, kind: str, given: list[str]) -> list[str]:
    """Splits comma-separated values, except those that are the name of something as they stand."""
    doubtful = [value for value in given if split_commas([value]) != [value]]
    if not doubtful:
        return given
    if kind == "session_id":
        known = select(SessionRow.session_id).where(
            SessionRow.org_id == scope.org_id, col(SessionRow.session_id).in_(doubtful)
        )
    else:
        known = select(FacetRow.value).where(
            FacetRow.org_id == scope.org_id, FacetRow.kind == kind, col(FacetRow.value).in_(doubtful)
        )
    whole = set(await session.exec(known))
    if kind == "tag":
        whole.update(value for value in doubtful if not all(map(is_pair, split_commas([value]))))
    return [*whole, *split_commas([value for value in given if value not in whole])]


def is_listed(time: str) -> ColumnElement[bool]:
    return literal_column(f"({listed(time)})")


def _as_a_list(time: str, query: Slice | EventFilter) -> Conditions:
    """Sessions that are named are best found by their ids."""
    return [] if query.session_id else [is_listed(time)]


def between(time: Mapped[datetime], start: datetime | None, end: datetime | None) -> Conditions:
    found = []
    if start:
        found.append(time >= start)
    if end:
        found.append(time <= end)
    return found


async def _by_name(
    session: AsyncSession, scope: Scope, table: Any, query: object, *fields: str
) -> Conditions:
    """One condition for each of `fields` that `query` sets; `table` has columns of the same names."""
    return [
        one_of(getattr(table, field), await resolve_names(session, scope, field, given))
        for field in fields
        if (given := getattr(query, field))
    ]


async def _by_dimension(
    session: AsyncSession, scope: Scope, table: Any, query: Slice, *sources: Source
) -> Conditions:
    return [
        _has_value(table, dimension.name, await resolve_names(session, scope, dimension.facet, given))
        for dimension in DIMENSIONS.values()
        if dimension.source in sources and (given := getattr(query, dimension.name))
    ]


def _has_value(table: Any, name: str, names: list[str]) -> ColumnElement[bool]:
    if name == "with_tool":
        return and_(*(has_any_trait("tool", [tool]) for tool in names))
    dimension = DIMENSIONS[name]
    if dimension.is_keyed:
        by_key = values_by_key(names).items()
        return and_(
            *(has_any_trait(name, (write_pair(key, one) for one in values)) for key, values in by_key)
        )
    if dimension.source is Source.TRAIT:
        return has_any_trait(name, names)
    column = getattr(table, dimension.name)
    if not dimension.is_unbounded:
        return one_of(column, names)
    start = func.left(column, literal_column(str(INDEXED_CHARACTERS)))
    by_index = one_of(start, [name[:INDEXED_CHARACTERS] for name in names])
    is_exact = all(len(name) < INDEXED_CHARACTERS for name in names)
    return by_index if is_exact else and_(by_index, one_of(column, names))


async def _by_scores(session: AsyncSession, scope: Scope, query: Slice) -> Conditions:
    """They keep the results of their own evaluators, or of those named. Another's score is the session's latest."""
    tests: list[tuple[str, Callable[[Any], ColumnElement[bool]]]] = [
        (wanted.key, partial(_has_score, wanted))
        for wanted in parse_score_ranges((await _ranges(session, scope, query))[1])
    ]
    tests += [
        (key, partial(_has_category, key, values)) for key, values in values_by_key(query.category).items()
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
        col(score.key) == wanted.key,
        col(score.value).between(wanted.low, wanted.high),
    )


def _has_category(key: str, values: list[str] | None, evaluation: Any) -> ColumnElement[bool]:
    category = aliased(CategoryRow)
    return exists().where(
        col(category.evaluation) == evaluation.position,
        col(category.key) == key,
        true() if values is None else one_of(category.value, values),
    )
