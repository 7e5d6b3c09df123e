"""Conditions that only a session's own row, or its events, can answer."""

from sqlalchemy import (
    ColumnElement,
    and_,
    exists,
    false,
    func,
    or_,
    true,
)
from sqlalchemy.orm import aliased
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS, Source, columns_of, trait
from runscore_contracts.jsontext import without_nul
from runscore_contracts.queries.filters import CommonFilter
from runscore_contracts.queries.syntax import Grouping
from runscore_store.database.scope import Scope
from runscore_store.slicing import event_search
from runscore_store.slicing.basics import Conditions, one_of, resolve_names
from runscore_store.slicing.dimensions import by_dimension, has_value
from runscore_store.slicing.scores import (
    has_category,
    split_ranges,
)
from runscore_store.slicing.values import has_a_value, of_a_run
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

_ITS_EVENTS = col(EventRow.org_id) == SessionRow.org_id, col(EventRow.session_id) == SessionRow.session_id


def has_an_error_in(tool: str) -> Conditions:
    is_its_error = (
        col(EventRow.event_type) == "tool_result",
        col(EventRow.tool_name) == tool,
        col(EventRow.is_error),
    )
    return [has_any_trait("tool", [tool]), exists().where(*_ITS_EVENTS, *is_its_error).correlate(SessionRow)]


async def ids_and_phrases(
    session: AsyncSession, scope: Scope, terms: list[str]
) -> tuple[list[str], list[str]]:
    """A term that is a session's id finds that session alone."""
    as_ids = {without_nul(term.strip()): term for term in terms}
    ours = select(SessionRow.session_id).where(SessionRow.org_id == scope.org_id)
    ids = list(await session.exec(ours.where(col(SessionRow.session_id).in_(as_ids))))
    return ids, [term for name, term in as_ids.items() if name not in ids]


async def is_found_by(session: AsyncSession, scope: Scope, terms: list[str]) -> ColumnElement[bool]:
    ids, terms = await ids_and_phrases(session, scope, terms)
    is_named = one_of(SessionRow.session_id, ids) if ids else false()
    if not terms:
        return is_named
    # As a value, it is asked of one session after another, so the first page does not wait for a search of them all.
    first_hit = (
        select(true())
        .where(*_ITS_EVENTS, event_search.holds_any(terms))
        .correlate(SessionRow)
        .limit(1)
        .scalar_subquery()
    )
    return or_(is_named, first_hit.is_not(None))


async def of_the_run(session: AsyncSession, scope: Scope, query: CommonFilter) -> Conditions:
    """The conditions that only a session's own row can answer."""
    found = await by_dimension(session, scope, SessionRow, query, Source.TRAIT)
    for name, parameter in ALL_OF.items():
        if given := getattr(query, parameter):
            names = await resolve_names(session, scope, DIMENSIONS[name].facet, given)
            found.append(has_value(SessionRow, parameter, names) if names else true())
    if query.without_tool:
        unwanted = await resolve_names(session, scope, "tool_name", query.without_tool)
        found.append(~has_any_trait("tool", unwanted))
    ranges, _ = await split_ranges(session, scope, query)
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
    has_one = has_category(by.key, None, result) if by.key else getattr(result, by.parameter).is_not(None)
    return ~exists().where(*its_own, col(result.is_latest), has_one).correlate(SessionRow)
