from collections.abc import Iterable
from uuid import UUID

from pydantic import ValidationError

from runscore_contracts.dashboards import Display
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.evaluations import (
    Evaluation,
    EvaluationPage,
    EvaluationReceipt,
    JobPage,
    NewEvaluation,
    NewEvaluations,
    StoredEvaluation,
)
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.events import Refusal
from runscore_contracts.fields import validation_error_reason
from runscore_contracts.jsontext import without_nul
from runscore_contracts.limits import MAX_ID_BYTES, MAX_LISTED_REFUSALS
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_contracts.queries.lists import EvaluationQuery, JobQuery
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.errors import BadBodyError, ConflictError, RunscoreError
from runscore_domain.evaluators import check_name
from runscore_query.web.grading import Grader
from runscore_query.web.offers import MOST_LISTED, FilterOffer
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_results, resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.records.evaluations import posting, reads
from runscore_store.records.facets import names
from runscore_store.records.jobs import reads as job_reads
from runscore_store.records.sessions import releases
from runscore_store.reports import new_failures as news
from runscore_store.slicing.resolving import load_measured_label_keys

_MOST_CHOICES = 300


@needs(Permission.EVALUATIONS_READ)
async def list_evaluations(backends: Backends, scope: Scope, query: EvaluationQuery) -> EvaluationPage:
    """Evaluations, most recently completed first."""
    slice = await resolve_results(backends, scope, query)
    return await reads.list_evaluations(backends.database, slice, query)


def _validated_result(given: object) -> NewEvaluation:
    try:
        result = NewEvaluation.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadBodyError(
            f"{next(iter(first['loc']), 'result')}: {validation_error_reason(first)}"
        ) from None
    check_name(result.evaluator, "evaluator")
    if result.evaluator == DEFAULT_EVALUATOR:
        raise ConflictError(
            "evaluator: default is reserved for one that Runscore calls; post under another name"
        )
    return result


@needs(Permission.EVALUATIONS_ADD)
async def add_evaluation(backends: Backends, scope: Scope, given: object) -> Evaluation | StoredEvaluation:
    posted = _validated_result(given)
    (outcome,) = (await posting.store_posted_results(backends.database, scope, {1: posted})).values()
    if not isinstance(outcome, UUID):
        raise outcome
    if scope.allows(Permission.EVALUATIONS_READ):
        return await reads.load_evaluation(backends.database, scope, outcome)
    return StoredEvaluation(evaluation_id=outcome, evaluator=posted.evaluator, session_id=posted.session_id)


@needs(Permission.EVALUATIONS_ADD)
async def add_evaluations(backends: Backends, scope: Scope, body: NewEvaluations) -> EvaluationReceipt:
    """A bad result costs only itself."""
    posted, reasons = {}, {}
    for place, given in enumerate(body.evaluations, 1):
        try:
            posted[place] = _validated_result(given)
        except RunscoreError as error:
            reasons[place] = str(error)
    outcomes = await posting.store_posted_results(backends.database, scope, posted)
    reasons |= {place: str(outcome) for place, outcome in outcomes.items() if not isinstance(outcome, UUID)}
    errors = [Refusal(line=place, reason=reasons[place]) for place in sorted(reasons)[:MAX_LISTED_REFUSALS]]
    return EvaluationReceipt(
        accepted=len(body.evaluations) - len(reasons), skipped=len(reasons), errors=errors
    )


@needs(Permission.EVALUATIONS_READ)
async def count_evaluations(backends: Backends, scope: Scope, query: EvaluationFilter, most: int) -> int:
    slice = await resolve_results(backends, scope, query)
    return await reads.count_evaluations(backends.database, slice, most)


@needs(Permission.EVALUATIONS_READ)
async def list_jobs(backends: Backends, scope: Scope, query: JobQuery) -> JobPage:
    """The evaluations in flight, oldest first."""
    return await job_reads.list_jobs(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def list_evaluated_environments(backends: Backends, scope: Scope) -> list[str]:
    """The environments that have an evaluation."""
    return await reads.list_environments(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def list_score_keys(backends: Backends, scope: Scope) -> list[str]:
    """The keys that have had a numeric score."""
    return await names.list_names(backends.database, scope, facets.SCORE_KEY)


@needs(Permission.EVALUATIONS_READ)
async def load_filter_offer(
    backends: Backends, scope: Scope, in_force: Iterable[tuple[str, str]] = ()
) -> FilterOffer:
    database, everything = backends.database, await resolve_slice(backends, scope)

    async def some(kind: str, most: int = MOST_LISTED + 1) -> list[str]:
        return list(filter(_fits_a_form, await names.find_some_names(database, scope, kind, most)))

    values = {
        name: await some(dimension.facet) for name, dimension in DIMENSIONS.items() if name != "release"
    }
    starts = await releases.load_release_starts(database, everything, MOST_LISTED + 1)
    values["release"] = list(filter(_fits_a_form, starts))
    added = [one.name for one in everything.evaluators if one.enabled]
    values["evaluator"] = sorted({*values["evaluator"], *added})
    failures = [*values["failure"], *(without_nul(value) for name, value in in_force if name == "failure")]
    async with database.snapshot(scope) as session:
        labels = await failure_groups.load_failure_titles(session, scope, failures)
        label_keys = (
            await load_measured_label_keys(session, scope) if scope.allows(Permission.LABELS_READ) else []
        )
        overflowed = await names.load_names(session, scope, facets.OVERFLOWED)
        is_profiling = await news.has_unprofiled_sessions(session, scope)
    values["failure"].sort(key=lambda name: labels.get(name, name))
    return FilterOffer(
        values=values,
        overflowed=overflowed,
        scores=sorted(await some(facets.SCORE_KEY, _MOST_CHOICES), key=lambda key: "/" in key),
        label_keys=label_keys,
        tag_keys=await some(facets.TAG_KEY),
        category_keys=await some(facets.CATEGORY_KEY),
        labels=labels,
        is_profiling=is_profiling,
        may_search=scope.allows(Permission.EVENTS_READ),
    )


@needs(Permission.EVALUATIONS_READ)
async def find_filter_choices(backends: Backends, scope: Scope, name: str, holding: str) -> dict[str, str]:
    """Some values of a dimension that hold the text, each with what to call it."""
    if name == "failure":
        return await failure_groups.find_titles_holding(backends.database, scope, holding, MOST_LISTED)
    facet = DIMENSIONS[name].facet
    found = await names.find_some_names(backends.database, scope, facet, MOST_LISTED, holding)
    return {value: value for value in found if _fits_a_form(value)}


def _fits_a_form(value: str) -> bool:
    """An empty filter matches everything, a browser rewrites line breaks, and a link has a longest length."""
    return 0 < len(value.strip()) <= MAX_ID_BYTES and "\n" not in value and "\r" not in value


@needs(Permission.EVALUATIONS_READ)
async def load_grader(backends: Backends, scope: Scope, display: Display | None = None) -> Grader:
    return Grader((await resolve_slice(backends, scope)).catalogue.definitions, display or Display())
