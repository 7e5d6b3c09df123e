"""An organisation's evaluators, and the definitions of its measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.measures import RUN_FACTS, ListedMeasure, measure_name
from runscore_domain import facets
from runscore_store.database.scope import Scope
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.measures import MeasureRow


@dataclass(frozen=True)
class Catalogue:
    evaluators: Sequence[EvaluatorRow]
    evaluators_with_results: list[str]
    """These may have been deleted since."""
    literal_keys: list[str]
    """The keys of `default` that have a slash. Each wins over another measure of that name."""
    set_by_people: dict[str, dict[str, Any]]
    """The fields of definitions that people have set, by measure."""

    @cached_property
    def declared(self) -> dict[str, dict[str, Any]]:
        """The fields of definitions that hold unless a person sets others, by measure."""
        run_facts = [name for name in RUN_FACTS if name not in self.literal_keys]
        return {name: {"lower_is_better": True, "defined_by": None} for name in run_facts} | {
            measure_name(evaluator.name, key): {**fields, "defined_by": "evaluator"}
            for evaluator in self.evaluators
            for key, fields in (evaluator.declared_scores or {}).items()
        }

    @cached_property
    def definitions(self) -> dict[str, ListedMeasure]:
        """A person's setting wins over an evaluator's, field by field."""
        merged = dict(self.declared)
        for name, own in self.set_by_people.items():
            declared = merged.get(name, {})
            # Thresholds for one direction mean nothing in the other.
            if own.get("lower_is_better") not in (None, bool(declared.get("lower_is_better"))):
                declared = {**declared, "green": None, "amber": None}
            merged[name] = {**declared, **own, "defined_by": "person"}
        return {name: ListedMeasure(name=name, kind="number", **fields) for name, fields in merged.items()}


async def load_catalogue(
    session: AsyncSession, scope: Scope, evaluators: Sequence[EvaluatorRow]
) -> Catalogue:
    kinds = facets.EVALUATOR, facets.DEFAULTS_KEY
    named = select(FacetRow.kind, FacetRow.value).where(FacetRow.org_id == scope.org_id)
    names = (await session.exec(named.where(col(FacetRow.kind).in_(kinds)))).all()
    with_results, literal_keys = ([name for kind, name in names if kind == one] for one in kinds)
    defined = select(MeasureRow.name, MeasureRow.definition).where(MeasureRow.org_id == scope.org_id)
    set_by_people = {name: dict(fields) for name, fields in await session.exec(defined) if fields}
    return Catalogue(evaluators, with_results, literal_keys, set_by_people)
