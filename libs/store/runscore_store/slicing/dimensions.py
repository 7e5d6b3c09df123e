"""Conditions on the declared dimensions."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    and_,
)
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS, Source
from runscore_contracts.queries.filters import CommonFilter
from runscore_contracts.queries.syntax import values_by_key, write_pair
from runscore_store.database.scope import Scope
from runscore_store.slicing.basics import Conditions, one_of, one_of_unbounded, resolve_names
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.sessions import has_any_trait

_EVERY_VALUE_OF = {parameter: name for name, parameter in ALL_OF.items()}


async def by_dimension(
    session: AsyncSession, scope: Scope, table: Any, query: CommonFilter, *sources: Source
) -> Conditions:
    return [
        has_value(table, dimension.name, await resolve_names(session, scope, dimension.facet, given))
        for dimension in DIMENSIONS.values()
        if dimension.source in sources and (given := getattr(query, dimension.name))
    ]


def has_value(table: Any, name: str, names: list[str]) -> ColumnElement[bool]:
    if name in _EVERY_VALUE_OF:
        return and_(*(has_any_trait(_EVERY_VALUE_OF[name], [one]) for one in names))
    dimension = DIMENSIONS[name]
    if dimension.is_keyed:
        traits = table.tags if table is EvaluationRow else table.traits
        pairs = ([write_pair(key, one) for one in values] for key, values in values_by_key(names).items())
        return and_(*(has_any_trait(name, of_one_key, traits) for of_one_key in pairs))
    if dimension.source is Source.TRAIT:
        return has_any_trait(name, names)
    column = getattr(table, dimension.name)
    return one_of_unbounded(column, names) if dimension.is_unbounded else one_of(column, names)
