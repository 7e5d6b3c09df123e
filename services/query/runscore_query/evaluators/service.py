import asyncio
import json
from functools import partial
from typing import Any

from runscore_contracts import __version__
from runscore_contracts import evaluators as wire
from runscore_contracts.messages import Lane
from runscore_contracts.queries.labels import AgreementQuery
from runscore_contracts.sessions import Deleted
from runscore_contracts.states import Permission
from runscore_contracts.status import Fault, Status
from runscore_domain import evaluators as rules
from runscore_domain.errors import BadBodyError, BrokerUnavailableError, UnknownEvaluatorError
from runscore_query.agreement import service as agreement
from runscore_query.evaluators import against_labels, trial
from runscore_runtime import env_evaluator, sealing
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.connections import Pace
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit, traces, unread_senders
from runscore_store.records import faults as reports
from runscore_store.records.evaluators import reads, saved, usage
from runscore_store.records.jobs import reads as jobs
from runscore_store.tables.evaluators import EvaluatorRow

# Changing an evaluator needs `events:read` too, because an evaluator is sent transcripts.
_TO_CHANGE = Permission.EVALUATORS_WRITE, Permission.EVENTS_READ


@needs(Permission.EVALUATIONS_READ)
async def list_evaluators(backends: Backends, scope: Scope) -> list[wire.Evaluator]:
    """List the evaluators, each with its verdict and its jobs."""
    return await _describe_visible(backends, scope, await backends.evaluators(scope))


async def _describe_visible(
    backends: Backends, scope: Scope, rows: list[EvaluatorRow]
) -> list[wire.Evaluator]:
    """An evaluator that is not enabled is left out, unless it is external or jobs wait for it."""
    found = await reads.describe_evaluators(backends.database, scope, rows)
    return [
        one
        for one in found
        if one.enabled or one.kind is wire.EvaluatorKind.EXTERNAL or one.jobs.pending or one.jobs.polling
    ]


@needs(Permission.EVALUATIONS_READ)
async def enabled_evaluators_by_name(backends: Backends, scope: Scope) -> dict[str, EvaluatorRow]:
    """Returns the enabled evaluators by name, for a page to say why a session has no score."""
    return {row.name: row for row in await backends.evaluators(scope) if row.enabled}


@needs(Permission.EVALUATIONS_READ)
async def get_evaluator(backends: Backends, scope: Scope, name: str) -> wire.EvaluatorDetail:
    """Get an evaluator, with its coverage, its latency and a judge's spend."""
    return await _load_detail(backends, scope, name)


async def _load_row(backends: Backends, scope: Scope, name: str) -> EvaluatorRow:
    for row in await backends.evaluators(scope):
        if row.name == name:
            return row
    raise UnknownEvaluatorError


async def _load_detail(backends: Backends, scope: Scope, name: str) -> wire.EvaluatorDetail:
    database, row = backends.database, await _load_row(backends, scope, name)
    (described,) = await reads.describe_evaluators(database, scope, [row])
    p50, p95 = (None, None) if row.is_external else await reads.latency_percentiles_ms(database, row.lane)
    return wire.EvaluatorDetail(
        **dict(described),
        coverage=await reads.count_coverage(database, row),
        p50_ms=p50,
        p95_ms=p95,
        usage=await usage.recent_usage(database, row.lane) if row.is_judge else None,
    )


@needs(*_TO_CHANGE)
async def create_evaluator(backends: Backends, scope: Scope, new: wire.NewEvaluator) -> wire.EvaluatorDetail:
    """Add an evaluator. It scores the sessions that end from now on, and earlier ones need a backfill."""
    rules.check_name(new.name)
    lane, kind = Lane(scope.org_id, new.name), rules.kind_for(new)
    env_evaluator.refuse_to_create_or_delete(lane)
    given = _changes_with_sealed_token(backends, scope, EvaluatorRow.blank(lane, kind), new)
    columns = {"kind": kind} | rules.DEFAULTS_BY_KIND[kind] | given
    async with one_transaction(backends.database) as change:
        await saved.create_evaluator(change, lane, columns)
        if new.judge and new.judge.model:
            await usage.adopt_trial_calls(change, lane, new.judge.model)
        await audit.add_audit_entry(change.held, scope, "evaluator.created", new.name, _describe_change(new))
    return await _load_detail(backends, scope, new.name)


@needs(*_TO_CHANGE)
async def change_evaluator(
    backends: Backends, scope: Scope, name: str, wanted: wire.EvaluatorChange
) -> wire.EvaluatorDetail:
    changes_to = partial(_changes_with_sealed_token, backends, scope, wanted=wanted)
    async with one_transaction(backends.database, Pace.SLOW) as change:
        if await saved.change_evaluator(change, Lane(scope.org_id, name), changes_to):
            await audit.add_audit_entry(
                change.held, scope, "evaluator.changed", name, _describe_change(wanted)
            )
    return await _load_detail(backends, scope, name)


def _describe_change(wanted: wire.EvaluatorChange) -> str:
    said = wanted.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    # A token is a secret, and a rubric is long.
    return "; ".join(
        name if name in ("token", "judge") else f"{name}: {json.dumps(one)}" for name, one in said.items()
    )


def _validated_changes(
    backends: Backends, scope: Scope, row: EvaluatorRow, wanted: wire.EvaluatorChange
) -> dict[str, Any]:
    """Returns the new value of each column that the request changes, except a new token."""
    rules.check_is_called(row.name, row.kind)
    wanted = env_evaluator.allowed_change(row, wanted)
    rules.check_kind_is_kept(row.kind, wanted)
    changes, given = rules.settings_to_store(wanted), wanted.model_fields_set
    if not given & {"url", "judge"}:
        return changes
    try:
        text = wanted.url if "url" in given else row.endpoint or ""
        url = rules.base_url(text, is_a_judges=row.is_judge)
    except ValueError as error:
        raise BadBodyError(f"url: {error}") from None
    # Another model or rubric spends its key as freely as another URL would.
    is_aimed_anew = url != row.endpoint or changes.get("judge", row.judge) != row.judge
    if is_aimed_anew and not scope.is_instance_admin:
        rules.check_allowed(url, backends.settings.allowed_prefixes, "an evaluator or a rubric")
    if url != row.endpoint:
        changes |= {"endpoint": url, "sealed_token": None}
    return changes


def _changes_with_sealed_token(
    backends: Backends, scope: Scope, row: EvaluatorRow, wanted: wire.EvaluatorChange
) -> dict[str, Any]:
    changes = _validated_changes(backends, scope, row, wanted)
    if "token" in wanted.model_fields_set:
        url, token = changes.get("endpoint", row.endpoint or ""), wanted.token
        changes["token_sealed_as"] = None
        changes["sealed_token"] = token and sealing.seal(
            backends.settings, sealing.token_owner(row.lane, url), token.get_secret_value()
        )
    return changes


@needs(*_TO_CHANGE)
async def delete_evaluator(backends: Backends, scope: Scope, name: str) -> Deleted:
    """Delete an evaluator and its jobs. Its results stay."""
    lane = Lane(scope.org_id, name)
    env_evaluator.refuse_to_create_or_delete(lane)
    async with one_transaction(backends.database, Pace.SLOW) as change:
        await saved.delete_evaluator(change, lane)
        await audit.add_audit_entry(change.held, scope, "evaluator.deleted", name)
    await backends.broker.delete_lane(lane)
    return Deleted(deleted=1)


@needs(*_TO_CHANGE)
async def try_evaluator(backends: Backends, scope: Scope, request: wire.TrialRequest) -> wire.Trial:
    """Send a few sessions to an evaluator, saved or not, and store no result."""
    row = EvaluatorRow.blank(Lane(scope.org_id, ""), rules.kind_for(request))
    if request.name:
        row = await _load_row(backends, scope, request.name)
    rules.check_is_called(row.name, row.kind)
    env_evaluator.use_own_endpoint(backends.settings, row)
    if not row.enabled:
        raise BadBodyError(
            "the query service has no EVALUATOR_ENDPOINT to try; give its url and token instead"
        )
    if "judge" in request.model_fields_set:
        # A trial is of an evaluator that is made up for it, which may be of another kind than the named one.
        row.kind = rules.kind_for(request)
    row.sqlmodel_update(_validated_changes(backends, scope, row, request))
    if not row.endpoint:
        raise BadBodyError("url: give one, or the name of an evaluator")
    if "token" in request.model_fields_set:
        token = request.token.get_secret_value() if request.token else None
    else:
        token = env_evaluator.token_for(backends.settings, row)
    if not (against := request.against):
        return await trial.run_trial(backends, scope, row, token, request)
    query = AgreementQuery(**against.model_dump(exclude={"kept_aside"}))
    paired = await agreement.load_score_label_pairs(backends, scope, query)
    pairs = against_labels.choose_labelled_pairs(paired, kept_aside=against.kept_aside)
    labelled = request.model_copy(update={"session_ids": [pair.session_id for pair in pairs]})
    tried = await trial.run_trial(backends, scope, row, token, labelled)
    tried.against_labels = await asyncio.to_thread(
        against_labels.compare_with_labels,
        paired,
        pairs,
        row.name,
        tried.results,
        kept_aside=against.kept_aside,
    )
    if against.kept_aside:
        # Reading these would be tuning on them.
        tried.results = [one for one in tried.results if one.error]
    return tried


@needs(Permission.EVALUATIONS_READ)
async def count_reach(backends: Backends, scope: Scope, wanted: wire.EvaluatorChange) -> reads.ReachCounts:
    """Counts the sessions that an evaluator with these filters and this sample would have scored."""
    filters = rules.settings_to_store(wanted).get("filters", {})
    return await reads.count_reach(backends.database, scope, filters, wanted.sample_rate)


@needs(Permission.EVALUATIONS_READ)
async def load_broker_error_and_faults(backends: Backends, scope: Scope) -> tuple[str | None, list[Fault]]:
    """Returns why the broker cannot be reached, if it cannot, and the background work that keeps failing."""
    broker_error = None
    try:
        await backends.broker.check()
    except BrokerUnavailableError as error:
        broker_error = str(error)
    faults = backends.faults.lasting() + await reports.load_faults_elsewhere(
        backends.database, backends.faults.process
    )
    return broker_error, [fault for fault in faults if fault.org_id in (0, scope.org_id)]


@needs(Permission.EVALUATIONS_READ)
async def load_status(backends: Backends, scope: Scope) -> Status:
    """The broker, the backlog, background work that is failing, the evaluators, and spans that are in no session.

    The environment's evaluator is asked now if this service knows it, and is otherwise as last checked.
    """
    database, rows = backends.database, await backends.evaluators(scope)
    broker_error, faults = await load_broker_error_and_faults(backends, scope)
    checked = await env_evaluator.refresh_status(
        backends.settings, rows, await reads.load_redactor(database, scope)
    )
    return Status(
        version=__version__,
        broker_error=broker_error,
        evaluator=checked,
        evaluators=await _describe_visible(backends, scope, rows),
        backlog=await jobs.load_backlog(database, scope),
        faults=faults,
        held_runs=await traces.list_held_runs(database, scope),
        unread_senders=await unread_senders.list_unread_senders(database, scope),
    )
