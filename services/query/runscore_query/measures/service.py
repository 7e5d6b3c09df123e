from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from runscore_contracts import measures
from runscore_contracts.fields import validation_error_reason
from runscore_contracts.label_values import LabelKind
from runscore_contracts.labels import LabelKey
from runscore_contracts.measures import (
    LABEL_PREFIX,
    ListedMeasure,
    MeasureChange,
    MeasureDefinition,
    MeasureReplacement,
)
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_domain.labels.definitions import Definer, key_as_set_by_a_person, stored_spelling
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records import definitions
from runscore_store.records.facets import names
from runscore_store.records.labels import keys
from runscore_store.slicing.catalogue import Catalogue

_FOR_LABELS = {"label_kind", "low", "high"}
_LABEL_KEY = TypeAdapter(LabelKey)


@needs(Permission.EVALUATIONS_READ)
async def list_measures(backends: Backends, scope: Scope) -> list[ListedMeasure]:
    """Every measure that has a value or a definition."""
    kinds: dict[str, Literal["category", "number"]] = {}
    for facet in (facets.CATEGORY_KEY, facets.SCORE_KEY):
        for name in await names.list_names(backends.database, scope, facet):
            kinds[name] = "category" if facet == facets.CATEGORY_KEY else "number"
    found = {name: ListedMeasure(name=name, kind=kind, defined_by=None) for name, kind in kinds.items()}
    found |= await _load_defined_measures(backends, scope)
    return [found[name] for name in sorted(found)]


async def _load_defined_measures(backends: Backends, scope: Scope) -> dict[str, ListedMeasure]:
    found = dict((await _load_catalogue(backends, scope)).definitions)
    for key, definition, defined_by in (await _load_label_keys(backends, scope)).values():
        name = LABEL_PREFIX + key
        listed = found.get(name) or ListedMeasure(name=name, kind="number", defined_by=None)
        own: dict[str, Any] = {"label_kind": definition.kind}
        own |= {"kind": "category"} if definition.kind == LabelKind.TEXT else {}
        own |= {"low": definition.low, "high": definition.high} if definition.low is not None else {}
        own |= {"defined_by": "person"} if defined_by == Definer.PERSON else {}
        found[name] = listed.model_copy(update=own)
    return found


@needs(Permission.DASHBOARDS_WRITE)
async def define_measure(
    backends: Backends, scope: Scope, name: str, definition: MeasureReplacement
) -> ListedMeasure:
    """Replaces what a person has set. `{}` clears it, and leaves a label its kind."""
    name = await _stored_name(backends, scope, name)
    return await _store_measure(backends, scope, name, definition, definition)


async def _store_measure(
    backends: Backends,
    scope: Scope,
    name: str,
    definition: MeasureDefinition,
    for_labels: MeasureChange | None,
) -> ListedMeasure:
    """`for_labels` has the kind and the scale that a label's key is to have, unless they stay as they are."""
    is_lower = definition.lower_is_better
    if is_lower is None:
        # What the evaluator declares will then hold, and a person's earlier setting will not.
        is_lower = (await _load_catalogue(backends, scope)).declared.get(name, {}).get("lower_is_better")
    try:
        measures.check_thresholds(definition.green, definition.amber, lower_is_better=is_lower)
    except ValueError as error:
        raise BadQueryError(str(error)) from None
    if for_labels:
        await _define_label_key(backends, scope, name, for_labels)
    await definitions.store_definition(backends.database, scope, name, definition)
    defined = await _load_defined_measures(backends, scope)
    return defined.get(name) or ListedMeasure(name=name, kind="number", defined_by=None)


@needs(Permission.EVALUATIONS_READ)
async def load_definitions_set_by_people(backends: Backends, scope: Scope) -> dict[str, dict[str, Any]]:
    return (await _load_catalogue(backends, scope)).set_by_people


@needs(Permission.DASHBOARDS_WRITE)
async def change_measure(backends: Backends, scope: Scope, name: str, wanted: MeasureChange) -> ListedMeasure:
    """Changes only the fields that are given. Null clears one."""
    name = await _stored_name(backends, scope, name)
    # A new direction alone turns the thresholds round with it.
    own = (await _load_catalogue(backends, scope)).set_by_people.get(name, {})
    given = wanted.model_dump(exclude_unset=True)
    if wanted.label_kind in (LabelKind.YES_NO, LabelKind.TEXT):
        given = {"low": None, "high": None} | given
    elif name.startswith(LABEL_PREFIX) and given.keys() & _FOR_LABELS:
        listed = (await _load_defined_measures(backends, scope)).get(name)
        own = own | (listed.model_dump(include={"low", "high"}, exclude_none=True) if listed else {})
    if wanted.lower_is_better is not None and own.keys() >= {"green", "amber"}:
        green, amber = sorted((own["green"], own["amber"]), reverse=not wanted.lower_is_better)
        own = {**own, "green": green, "amber": amber}
    try:
        definition = MeasureReplacement.model_validate(own | given)
    except ValidationError as error:
        raise BadQueryError(validation_error_reason(error.errors()[0])) from None
    for_labels = definition if given.keys() & _FOR_LABELS else None
    return await _store_measure(backends, scope, name, definition, for_labels)


async def _define_label_key(backends: Backends, scope: Scope, name: str, wanted: MeasureChange) -> None:
    if not name.startswith(LABEL_PREFIX):
        if wanted.label_kind:
            raise BadQueryError(f"label_kind: only a measure {LABEL_PREFIX}KEY has one")
        return
    key = name.removeprefix(LABEL_PREFIX)
    stored = (await _load_label_keys(backends, scope)).get(key)
    if defined := key_as_set_by_a_person(key, stored, wanted.label_kind, wanted.low, wanted.high):
        await keys.set_definition(backends.database, scope, defined)


async def _load_label_keys(backends: Backends, scope: Scope) -> keys.KeysByName:
    async with backends.database.snapshot(scope) as session:
        return await keys.load_defined_keys(session, scope)


async def _load_catalogue(backends: Backends, scope: Scope) -> Catalogue:
    return (await resolve_slice(backends, scope)).catalogue


async def _stored_name(backends: Backends, scope: Scope, name: str) -> str:
    """Checks the name, and returns it with a label's key spelt as it is stored."""
    if "\0" in name or not 0 < len(name.encode()) <= measures.MAX_NAME_BYTES:
        raise BadQueryError(f"a measure's name has 1 to {measures.MAX_NAME_BYTES:,} bytes, and no NUL")
    if not name.startswith(LABEL_PREFIX):
        return name
    try:
        key = _LABEL_KEY.validate_python(name)
    except ValidationError as error:
        raise BadQueryError(f"a label's key {validation_error_reason(error.errors()[0])}") from None
    return LABEL_PREFIX + stored_spelling(key, await _load_label_keys(backends, scope))
