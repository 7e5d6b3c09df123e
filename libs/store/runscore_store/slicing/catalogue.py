"""An organisation's evaluators, and the definitions of its measures."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from runscore_contracts.measures import HIGHER_IS_BETTER, RUN_FACTS, ListedMeasure, measure_name
from runscore_domain import facets
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.evaluators import EvaluatorRow

_NAMES_AND_DEFINITIONS = """
SELECT array(SELECT value FROM facets WHERE org_id = $1 AND kind = $2),
       array(SELECT value FROM facets WHERE org_id = $1 AND kind = $3),
       (SELECT json_object_agg(name, definition) FROM measures WHERE org_id = $1),
       (SELECT user_key FROM orgs WHERE id = $1)
"""


@dataclass(frozen=True)
class Catalogue:
    evaluators: Sequence[EvaluatorRow]
    evaluators_with_results: list[str]
    """These may have been deleted since."""
    literal_keys: list[str]
    """The keys of `default` that have a slash. Each wins over another measure of that name."""
    set_by_people: dict[str, dict[str, Any]]
    """The fields of definitions that people have set, by measure."""
    user_key: UUID
    """Users' ids may be stored as hashes under this key."""

    @cached_property
    def declared(self) -> dict[str, dict[str, Any]]:
        """The fields of definitions that hold unless a person sets others, by measure."""
        run_facts = [name for name in RUN_FACTS if name not in self.literal_keys]
        return {
            name: {"lower_is_better": name != HIGHER_IS_BETTER, "defined_by": None} for name in run_facts
        } | {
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


async def load_catalogue(database: Database, scope: Scope, evaluators: Sequence[EvaluatorRow]) -> Catalogue:
    async with database.connection() as connection:
        ((with_results, literal_keys, defined, user_key),) = await connection.fetch(
            _NAMES_AND_DEFINITIONS, scope.org_id, facets.EVALUATOR, facets.DEFAULTS_KEY
        )
    set_by_people = {name: fields for name, fields in json.loads(defined or "{}").items() if fields}
    return Catalogue(evaluators, with_results, literal_keys, set_by_people, user_key)
