from runscore_contracts.evaluations import EvaluationPage, JobPage
from runscore_contracts.limits import MAX_ID_BYTES
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.dashboards import Display
from runscore_domain.dimensions import DIMENSIONS, Source
from runscore_domain.filters import EvaluationFilter, EvaluationQuery, JobQuery, SessionFilter
from runscore_query.web.grading import Grader
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.evaluations import reads
from runscore_store.facets import names
from runscore_store.jobs import reads as job_reads
from runscore_store.measures import definitions
from runscore_store.scope import Scope
from runscore_store.sessions import releases

_MOST_CHOICES = 300


@needs(Permission.EVALUATIONS_READ)
async def page(backends: Backends, scope: Scope, query: EvaluationQuery) -> EvaluationPage:
    return await reads.page(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def count(backends: Backends, scope: Scope, query: EvaluationFilter, most: int) -> int:
    return await reads.count(backends.database, scope, query, most)


@needs(Permission.EVALUATIONS_READ)
async def jobs(backends: Backends, scope: Scope, query: JobQuery) -> JobPage:
    return await job_reads.page(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def environments(backends: Backends, scope: Scope) -> list[str]:
    return await reads.environments(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def score_keys(backends: Backends, scope: Scope) -> list[str]:
    return await names.of_kind(backends.database, scope, facets.SCORE_KEY)


@needs(Permission.EVALUATIONS_READ)
async def choices(backends: Backends, scope: Scope) -> dict[str, list[str]]:
    """What a form offers for each dimension, and for `score_key`. Names from events need their permission."""
    offered = {
        name: await names.of_kind(backends.database, scope, dimension.facet, _MOST_CHOICES)
        if dimension.source is not Source.EVENT or scope.allows(Permission.EVENTS_READ)
        else []
        for name, dimension in DIMENSIONS.items()
        if name != "release"
    }
    offered["release"] = list(
        await releases.first_seen(backends.database, scope, SessionFilter(), _MOST_CHOICES)
    )
    added = [one.name for one in await backends.evaluators(scope) if one.endpoint]
    offered["evaluator"] = sorted({*offered["evaluator"], *added})
    offered["score_key"] = await names.of_kind(backends.database, scope, facets.SCORE_KEY, _MOST_CHOICES)
    return {name: list(filter(_fits_a_form, values)) for name, values in offered.items()}


def _fits_a_form(value: str) -> bool:
    """An empty filter matches everything, a browser rewrites line breaks, and a link has a longest length."""
    return 0 < len(value.strip()) <= MAX_ID_BYTES and "\n" not in value and "\r" not in value


@needs(Permission.EVALUATIONS_READ)
async def grader(backends: Backends, scope: Scope, display: Display | None = None) -> Grader:
    return Grader(await definitions.every(backends.database, scope), display or Display())
