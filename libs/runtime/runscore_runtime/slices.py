"""Resolves a request's filters, with the evaluators as this process knows them."""

from collections.abc import Sequence

from runscore_contracts.queries.filters import EvaluationFilter, SessionFilter
from runscore_domain.errors import BadQueryError
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.reports.comparing.sides import narrowed_to_runs_of_both_versions
from runscore_store.slicing import resolving
from runscore_store.slicing.slice import Slice


async def resolve_slice(backends: Backends, scope: Scope, query: SessionFilter | None = None) -> Slice:
    """With no query it is all of the organisation's sessions. A mistyped evaluator is refused."""
    evaluators = await backends.evaluators(scope)
    found = await resolving.resolve_slice(backends.database, scope, query or SessionFilter(), evaluators)
    if found.unknown_evaluators:
        raise BadQueryError(f"evaluator: none has the name {found.unknown_evaluators[0][:100]}, or has had")
    return found


async def resolve_sides(
    backends: Backends, scope: Scope, by: str | None, filters: Sequence[SessionFilter]
) -> list[Slice]:
    sides = [await resolve_slice(backends, scope, one) for one in filters]
    if by == "evaluator_version":
        return await narrowed_to_runs_of_both_versions(backends.database, *sides)
    return sides


async def resolve_results(backends: Backends, scope: Scope, query: EvaluationFilter) -> Slice:
    """A saved filter may name an evaluator that has been deleted and left no result. That name matches nothing."""
    evaluators = await backends.evaluators(scope)
    return await resolving.resolve_slice(backends.database, scope, query.as_session_filter(), evaluators)
