"""Reads and sets the definitions. A person's setting wins over an evaluator's, field by field."""

from typing import Any

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from runscore_contracts.measures import OF_RUNS, Measure, MeasureDefinition, name_of
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.measures import MeasureRow


async def declared(database: Database, scope: Scope) -> dict[str, dict[str, Any]]:
    declaring = select(EvaluatorRow.name, EvaluatorRow.declared_scores).where(
        EvaluatorRow.org_id == scope.org_id
    )
    async with database.snapshot(scope) as session:
        literal_keys = (await of_results(session, scope)).defaults_keys
        of_runs = {
            name: {"lower_is_better": True, "defined_by": None}
            for name in OF_RUNS
            if name not in literal_keys
        }
        return of_runs | {
            name_of(evaluator, key): {**fields, "defined_by": "evaluator"}
            for evaluator, scores in await session.exec(declaring)
            for key, fields in (scores or {}).items()
        }


async def every(database: Database, scope: Scope) -> dict[str, Measure]:
    found = await declared(database, scope)
    for name, own in (await set_by_people(database, scope)).items():
        found[name] = _overruled(found.get(name, {}), own)
    return {name: Measure(name=name, kind="number", **fields) for name, fields in found.items()}


def _overruled(declared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Thresholds for one direction mean nothing in the other."""
    if own.get("lower_is_better") not in (None, bool(declared.get("lower_is_better"))):
        declared = {**declared, "green": None, "amber": None}
    return {**declared, **own, "defined_by": "person"}


async def set_by_people(database: Database, scope: Scope) -> dict[str, dict[str, Any]]:
    async with database.snapshot(scope) as session:
        rows = await session.exec(select(MeasureRow).where(MeasureRow.org_id == scope.org_id))
        return {row.name: row.definition for row in rows if row.definition}


async def define(database: Database, scope: Scope, name: str, definition: MeasureDefinition) -> None:
    fields = definition.model_dump(exclude_none=True)
    new = insert(MeasureRow).values(org_id=scope.org_id, name=name, definition=fields)
    async with database.session() as session:
        await session.exec(
            new.on_conflict_do_update(index_elements=["org_id", "name"], set_={"definition": fields})
        )
