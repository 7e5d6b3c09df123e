"""Reads what a request's names stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import exists, func, text
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS
from runscore_contracts.fields import split_commas
from runscore_contracts.jsontext import without_nul
from runscore_contracts.measures import LABEL_PREFIX, SHARED_BY_MODELS
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.syntax import is_pair
from runscore_contracts.states import EvaluationStatus, Permission
from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_domain.redaction.user_ids import stored_forms
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.slicing.catalogue import load_catalogue
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.operators import Conditions, one_of
from runscore_store.slicing.slice import Slice, VersionSpan
from runscore_store.tables.columns import listed_predicate
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.orgs import OrgRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

# This steps from one key to the next in the index, however many labels each has.
LABEL_KEYS = """
WITH RECURSIVE keys AS (
    SELECT min(key) AS key FROM labels WHERE org_id = $1
    UNION ALL SELECT (SELECT min(key) FROM labels WHERE org_id = $1 AND key > keys.key) FROM keys WHERE key IS NOT NULL
) SELECT key FROM keys WHERE key IS NOT NULL
"""

_KIND_OF_NAME = {
    "session_id": "session_id",
    "also_scored_by": DIMENSIONS["evaluator_version"].facet,
    "without_tool": DIMENSIONS["tool"].facet,
    **{name: dimension.facet for name, dimension in DIMENSIONS.items()},
    **{parameter: DIMENSIONS[name].facet for name, parameter in ALL_OF.items()},
}


async def resolve_slice(
    database: Database, scope: Scope, query: SessionFilter, evaluators: Sequence[EvaluatorRow]
) -> Slice:
    """It refuses a filter that would show what the scope may not read."""
    catalogue = await load_catalogue(database, scope, evaluators)
    # The snapshot takes a connection only if a name has to be looked up.
    async with database.snapshot(scope) as session:
        fields = {name: getattr(query, name) for name in SessionFilter.model_fields}
        for name, kind in _KIND_OF_NAME.items():
            fields[name] = await split_names(session, scope, kind, fields[name])
        found = Slice(scope, SessionFilter.model_construct(**fields), catalogue)
        for name in (*query.with_measure, *(one.key for one in found.wanted_run_ranges)):
            readable_measure(found, name)
        if query.search:
            scope.require(Permission.EVENTS_READ)
            terms = [without_nul(term.strip()) for term in query.search]
            found = replace(found, searched_ids=await _existing_names(session, scope, "session_id", terms))
        if query.evaluated == "newest" and query.evaluator_version:
            found = replace(found, version_spans=await _load_version_spans(session, scope))
    return found


async def resolve_measures(
    session: AsyncSession, slice: Slice, names: Sequence[str], field: str
) -> list[Measure]:
    """Returns the measures in order, each once. One that no session has is refused, as a fault in that field."""
    found = [readable_measure(slice, name) for name in dict.fromkeys(names)]
    known = await _existing_names(
        session, slice.scope, facets.SCORE_KEY, [one.name for one in found if one.evaluator]
    )
    if any(one.source == "label" for one in found):
        known += [LABEL_PREFIX + key for key in await load_measured_label_keys(session, slice.scope)]
    for measure in found:
        if measure.source != "run" and measure.name not in known:
            advice = "a text score is a `by`, as score:KEY"
            raise BadQueryError(f"{field}: no session has a number for {measure.name[:100]}; {advice}")
    return found


async def resolve_score(session: AsyncSession, slice: Slice, name: str) -> Measure:
    (measure,) = await resolve_measures(session, slice, [name], "score")
    if not measure.evaluator:
        raise BadQueryError("score: it must be an evaluator's")
    return measure


def readable_measure(slice: Slice, name: str) -> Measure:
    """Returns the measure of that name, unless its values are labels that the slice's scope may not read."""
    measure = Measure.named(slice, name)
    if measure.source == "label":
        slice.scope.require(Permission.LABELS_READ)
    return measure


async def split_names(session: AsyncSession, scope: Scope, kind: str, given: list[str]) -> list[str]:
    """Splits comma-separated values, except those that are the name of something as they stand."""
    doubtful = [value for value in given if split_commas([value]) != [value]]
    whole = await _existing_names(session, scope, kind, doubtful)
    if kind == facets.SCORE_KEY:
        models = await _existing_names(
            session, scope, "model", [value.partition(":")[2] for value in doubtful]
        )
        whole += [f"{fact}:{model}" for fact in SHARED_BY_MODELS for model in models]
    if kind == "tag":
        whole += [value for value in doubtful if not all(map(is_pair, split_commas([value])))]
    names = [name for value in given for name in ([value] if value in whole else split_commas([value]))]
    # Commas alone name nothing, and must not become the absence of a filter.
    return names or given


async def name_conditions(
    session: AsyncSession, scope: Scope, table: Any, query: object, *fields: str
) -> Conditions:
    """Returns a condition for each of the fields that the query sets. The table has columns of the same names."""
    return [
        one_of(getattr(table, field), await split_names(session, scope, field, given))
        for field in fields
        if (given := getattr(query, field))
    ]


async def load_label_keys(session: AsyncSession, scope: Scope) -> list[str]:
    listed = text(LABEL_KEYS.replace("$1", ":org_id")).bindparams(org_id=scope.org_id)
    return [key for (key,) in await fetch_rows(session, listed)]


async def load_measured_label_keys(session: AsyncSession, scope: Scope) -> list[str]:
    """Returns the keys whose labels are numbers, or yes and no."""
    of_texts = text("SELECT key FROM label_keys WHERE org_id = :org_id AND kind = 'text'")
    unmeasured = {key for (key,) in await fetch_rows(session, of_texts.bindparams(org_id=scope.org_id))}
    return [key for key in await load_label_keys(session, scope) if key not in unmeasured]


async def _existing_names(session: AsyncSession, scope: Scope, kind: str, names: list[str]) -> list[str]:
    if kind in ("session_id", "tag", *facets.NEVER_LISTED):
        return [name for name in names if await _any_session_has(session, scope, kind, name)]
    known = select(FacetRow.value).where(FacetRow.org_id == scope.org_id, FacetRow.kind == kind)
    return list(await session.exec(known.where(col(FacetRow.value).in_(names)))) if names else []


async def _any_session_has(session: AsyncSession, scope: Scope, kind: str, name: str) -> bool:
    forms = [name]
    if kind == "user_id":
        user_key = await session.exec(select(OrgRow.user_key).where(OrgRow.id == scope.org_id))
        forms = stored_forms(user_key.one(), forms)
    has_it = has_any_trait(kind, forms) if kind == "tag" else one_of(getattr(SessionRow, kind), forms)
    found = exists().where(has_it, col(SessionRow.org_id) == scope.org_id)
    if kind in facets.NEVER_LISTED:
        found = found.where(text(listed_predicate("started_at")))
    return bool(await session.scalar(select(found)))


async def _load_version_spans(session: AsyncSession, scope: Scope) -> list[VersionSpan]:
    keys, at = (
        (col(EvaluationRow.evaluator), col(EvaluationRow.evaluator_version)),
        EvaluationRow.completed_at,
    )
    answers = EvaluationRow.org_id == scope.org_id, EvaluationRow.status == EvaluationStatus.DONE
    spans = select(*keys, func.min(at), func.max(at)).where(*answers).group_by(*keys)
    return list(map(VersionSpan._make, await fetch_rows(session, spans)))
