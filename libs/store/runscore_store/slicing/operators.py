"""Conditions and figures on single columns, in the forms that the indexes can answer."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Double, Text, and_, any_, bindparam, func, literal_column
from sqlalchemy.dialects.postgresql import array

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS, Source
from runscore_contracts.queries.syntax import values_by_key, write_pair
from runscore_store.tables.columns import INDEXED_CHARACTERS, SINCE_1970
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.sessions import has_any_trait

Condition = ColumnElement[bool]
Conditions = list[Condition]

_DIMENSION_OF = {parameter: name for name, parameter in ALL_OF.items()}


def one_of(column: Any, names: list[str]) -> Condition:
    # Only plain equality lets Postgres take the order of a page from an index.
    wanted = names[0] if len(names) == 1 else any_(bindparam(None, names, ARRAY(Text)))
    condition: Condition = column == wanted
    return condition


def one_of_unbounded(column: Any, names: list[str]) -> Condition:
    """Is `one_of` for a column whose index holds only the start of each value."""
    start = func.left(column, literal_column(str(INDEXED_CHARACTERS)))
    by_index = one_of(start, [name[:INDEXED_CHARACTERS] for name in names])
    is_exact = all(len(name) < INDEXED_CHARACTERS for name in names)
    return by_index if is_exact else and_(by_index, one_of(column, names))


def list_index_condition(time: Any) -> Condition:
    """Holds for every row, and lets the query use the lists' indexes, as `columns.listed_predicate` explains."""
    condition: Condition = time >= literal_column(SINCE_1970)
    return condition


def time_conditions(time: Any, start: datetime | None, end: datetime | None) -> Conditions:
    """Both ends are included, and either may be missing."""
    return ([time >= start] if start else []) + ([time <= end] if end else [])


def median_and_p95(value: Any) -> Any:
    return func.percentile_cont(array([0.5, 0.95], type_=Double), type_=ARRAY(Double)).within_group(value)


def dimension_conditions(table: Any, values_by_parameter: Mapping[str, list[str]]) -> Conditions:
    """Returns a condition for each parameter that has values. A parameter is a dimension, or like `with_tool`."""
    return [
        _dimension_condition(table, name, values) for name, values in values_by_parameter.items() if values
    ]


def _dimension_condition(table: Any, parameter: str, values: list[str]) -> Condition:
    if parameter in _DIMENSION_OF:
        return and_(*(has_any_trait(_DIMENSION_OF[parameter], [value]) for value in values))
    dimension = DIMENSIONS[parameter]
    if dimension.is_keyed:
        traits = table.tags if table is EvaluationRow else table.traits
        pairs = ([write_pair(key, one) for one in its] for key, its in values_by_key(values).items())
        return and_(*(has_any_trait(parameter, of_one_key, traits) for of_one_key in pairs))
    if dimension.source is Source.TRAIT:
        return has_any_trait(parameter, values)
    return (one_of_unbounded if dimension.is_unbounded else one_of)(getattr(table, parameter), values)


def materialized(rows: Any, *, nesting: bool = False) -> Any:
    """Has Postgres work the rows out once, however often the statement reads them."""
    return rows.cte(nesting=nesting).prefix_with("MATERIALIZED")


def same_session(one: Any, other: Any) -> Conditions:
    return [one.session_id == other.session_id, one.org_id == other.org_id]
