from typing import Any, Literal

from pydantic import ValidationError

from runscore_contracts import measures
from runscore_contracts.fields import validation_error_reason
from runscore_contracts.measures import LABEL_PREFIX, ListedMeasure, MeasureChange, MeasureDefinition
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records import definitions
from runscore_store.records.facets import names
from runscore_store.slicing.catalogue import Catalogue
from runscore_store.slicing.resolving import load_label_keys


@needs(Permission.EVALUATIONS_READ)
async def list_measures(backends: Backends, scope: Scope) -> list[ListedMeasure]:
    """Every measure that has a value or a definition."""
    kinds: dict[str, Literal["category", "number"]] = {}
    for facet in (facets.CATEGORY_KEY, facets.SCORE_KEY):
        for name in await names.list_names(backends.database, scope, facet):
            kinds[name] = "category" if facet == facets.CATEGORY_KEY else "number"
    async with backends.database.snapshot(scope) as session:
        kinds |= {LABEL_PREFIX + key: "number" for key in await load_label_keys(session, scope)}
    found = {name: ListedMeasure(name=name, kind=kind, defined_by=None) for name, kind in kinds.items()}
    found |= (await _load_catalogue(backends, scope)).definitions
    return [found[name] for name in sorted(found)]


@needs(Permission.DASHBOARDS_WRITE)
async def define_measure(
    backends: Backends, scope: Scope, name: str, definition: MeasureDefinition
) -> ListedMeasure:
    """Replaces what a person has set. `{}` clears it."""
    _check_name(name)
    is_lower = definition.lower_is_better
    if is_lower is None:
        # What the evaluator declares will then hold, and a person's earlier setting will not.
        is_lower = (await _load_catalogue(backends, scope)).declared.get(name, {}).get("lower_is_better")
    try:
        measures.check_thresholds(definition.green, definition.amber, lower_is_better=is_lower)
    except ValueError as error:
        raise BadQueryError(str(error)) from None
    await definitions.store_definition(backends.database, scope, name, definition)
    defined = (await _load_catalogue(backends, scope)).definitions
    return defined.get(name) or ListedMeasure(name=name, kind="number", defined_by=None)


@needs(Permission.EVALUATIONS_READ)
async def load_definitions_set_by_people(backends: Backends, scope: Scope) -> dict[str, dict[str, Any]]:
    return (await _load_catalogue(backends, scope)).set_by_people


@needs(Permission.DASHBOARDS_WRITE)
async def change_measure(backends: Backends, scope: Scope, name: str, wanted: MeasureChange) -> ListedMeasure:
    """Changes only the fields that are given. Null clears one."""
    # A new direction alone turns the thresholds round with it.
    own = (await _load_catalogue(backends, scope)).set_by_people.get(name, {})
    given = wanted.model_dump(exclude_unset=True)
    if wanted.lower_is_better is not None and own.keys() >= {"green", "amber"}:
        green, amber = sorted((own["green"], own["amber"]), reverse=not wanted.lower_is_better)
        own = {**own, "green": green, "amber": amber}
    try:
        definition = MeasureDefinition.model_validate(own | given)
    except ValidationError as error:
        raise BadQueryError(validation_error_reason(error.errors()[0])) from None
    return await define_measure(backends, scope, name, definition)


async def _load_catalogue(backends: Backends, scope: Scope) -> Catalogue:
    return (await resolve_slice(backends, scope)).catalogue


def _check_name(name: str) -> None:
    if "\0" in name or not 0 < len(name.encode()) <= measures.MAX_NAME_BYTES:
        raise BadQueryError(f"a measure's name has 1 to {measures.MAX_NAME_BYTES:,} bytes, and no NUL")
