"""A session's value of a measure, or of a grouping, within a slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self

from sqlalchemy import Double, Text, and_, case, cast, exists, func, literal, select, true
from sqlalchemy.dialects.postgresql import array
from sqlalchemy.orm import aliased
from sqlmodel import col

from runscore_contracts import measures
from runscore_contracts.dimensions import write_trait
from runscore_contracts.measures import MeasureFields
from runscore_contracts.queries.syntax import Grouping
from runscore_store.slicing import operators
from runscore_store.slicing.counting import measured_result_conditions
from runscore_store.slicing.operators import Condition, Conditions, one_of_unbounded, time_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.tables.labels import LabelRow
from runscore_store.tables.sessions import MEASURED, SessionRow, has_any_trait


class Lookup(NamedTuple):
    """How a value is reached from a session's row. Figures, filters and sorting all use it."""

    value: Any
    joins: Sequence[tuple[Any, Condition]] = ()
    """Each is a table, and the condition that joins it."""
    shortcut: Sequence[Condition] = ()
    """These hold wherever there is a value, and let Postgres start from the few sessions that have one."""
    in_index: Conditions | None = None
    """These find all the values in an index that has them in order, if there is one."""

    @property
    def join_conditions(self) -> Conditions:
        return [*(condition for _, condition in self.joins), *self.shortcut]

    @property
    def result(self) -> Any:
        """The table of the result that a score is read from."""
        return self.joins[0][0]

    def value_meets(self, test: Condition) -> Condition:
        """Returns whether a session has a value that passes the test, for a statement that makes no join."""
        if not self.joins:
            return and_(*self.shortcut, test)
        return exists().where(*self.join_conditions, test).correlate(SessionRow)

    def has_a_value(self) -> Condition:
        return self.value_meets(self.value.is_not(None))


@dataclass(frozen=True)
class Measure:
    name: str
    source: Literal["score", "label", "run"]
    evaluator: str | None
    """Only a score has one."""
    definition: MeasureFields

    @classmethod
    def named(cls, slice: Slice, name: str) -> Self:
        definition = slice.catalogue.definitions.get(name) or MeasureFields()
        if evaluator := slice.evaluator_of(name):
            return cls(name, "score", evaluator, definition)
        return cls(name, "label" if name.startswith(measures.LABEL_PREFIX) else "run", None, definition)

    def lookup(self, slice: Slice) -> Lookup:
        if self.evaluator:
            return _score_lookup(slice, aliased(ScoreRow), self.name)
        if self.source == "label":
            return _label_lookup(self.name.removeprefix(measures.LABEL_PREFIX))
        if self.name in MEASURED:
            index = [
                col(SessionRow.org_id) == slice.scope.org_id,
                operators.list_index_condition(SessionRow.started_at),
            ]
            return Lookup(MEASURED[self.name], in_index=index)
        fact, _, model = self.name.partition(":")
        return Lookup(share_of_model(fact, literal(model, Text)), shortcut=[has_any_trait("model", [model])])


def grouping_lookup(slice: Slice, by: Grouping) -> Lookup:
    """A trait may give a session several values, and so several rows in a join."""
    if by.parameter == "category":
        return _score_lookup(slice, aliased(CategoryRow), by.key)
    if by.is_of_results:
        result, is_measured = _result_join(slice, by.evaluator)
        return Lookup(getattr(result, by.parameter), [(result, is_measured)])
    if by.parameter in SessionRow.model_fields:
        return Lookup(getattr(SessionRow, by.parameter))
    start = write_trait(by.parameter, by.filter_value(""))
    traits = func.unnest(SessionRow.traits).table_valued("trait").render_derived().lateral()
    value = func.substr(traits.c.trait, len(start) + 1, type_=Text)
    return Lookup(value, [(traits, func.starts_with(traits.c.trait, start))])


def share_of_model(fact: str, model: Any) -> Any:
    """Returns one model's part of a session's cost, tokens or unpriced calls. A session's only model has all."""
    field, usage = fact.removeprefix("run/"), col(SessionRow.usage_by_model)
    is_alone = usage.op("-")(array([literal("", Text), model])) == {}
    own = cast(func.jsonb_extract_path_text(usage, model, field), Double)
    return case((is_alone, cast(getattr(SessionRow, field), Double)), else_=own)


def org_and_time_conditions(slice: Slice, table: Any) -> Conditions:
    """The times let Postgres read a week's rows of a joined table together, and not look each one up."""
    in_time = time_conditions(table.started_at, slice.filter.ts_from, slice.filter.ts_to)
    by_index = [operators.list_index_condition(table.started_at)] if in_time else []
    return [table.org_id == slice.scope.org_id, *in_time, *by_index]


@lru_cache(maxsize=256)
def _result_table(evaluator: str) -> Any:
    """An evaluator's scores share one alias, so that a statement joins its results once."""
    return aliased(EvaluationRow)


def _result_join(slice: Slice, evaluator: str) -> tuple[Any, Condition]:
    """With no evaluator's name, it joins the latest result of each."""
    result = _result_table(evaluator)
    conditions = [result.session_id == SessionRow.session_id, *org_and_time_conditions(slice, result)]
    if evaluator:
        conditions += [result.evaluator == evaluator, *measured_result_conditions(slice, result, evaluator)]
    else:
        conditions.append(result.is_latest == true())
    return result, and_(*conditions)


def _score_lookup(slice: Slice, table: Any, key: str) -> Lookup:
    result, is_measured = _result_join(slice, measures.evaluator_of_measure(key, slice.literal_keys))
    is_named = one_of_unbounded(table.key, [key])
    joins = [(result, is_measured), (table, and_(table.evaluation == result.position, is_named))]
    return Lookup(table.value, joins, in_index=[is_named])


def _label_lookup(key: str) -> Lookup:
    its_labels = *operators.same_session(LabelRow, SessionRow), col(LabelRow.key) == key
    mean = select(func.avg(LabelRow.number, type_=Double)).where(*its_labels).correlate(SessionRow)
    return Lookup(mean.scalar_subquery(), shortcut=[exists().where(*its_labels).correlate(SessionRow)])
