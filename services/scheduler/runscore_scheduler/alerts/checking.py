"""Checks the dashboards that have alerts."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from runscore_contracts.alerts import AlertKind
from runscore_contracts.dashboards import Dashboard
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.reading import MeasureRules
from runscore_contracts.states import Permission
from runscore_domain import alerts
from runscore_domain.errors import BadQueryError, QueryTooSlowError, StoreUnavailableError
from runscore_runtime.backends import Backends
from runscore_runtime.faults import OrgsWork
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.slices import resolve_results, resolve_slice
from runscore_scheduler.alerts import webhooks
from runscore_store.database import clock
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import dashboards as saved
from runscore_store.records.alerts import reads, writes
from runscore_store.records.alerts.writes import AlertCheck
from runscore_store.records.orgs.reads import load_all_org_scopes
from runscore_store.records.sessions.history import narrowed_to_live_runs
from runscore_store.reports.aggregate import load_aggregate
from runscore_store.reports.explain import explain_query_for_dashboard, load_explanation
from runscore_store.reports.new_failures import load_new_failures
from runscore_store.reports.recent_scores import load_earlier_values, load_recent_values
from runscore_store.slicing.slice import Slice


@loop("checking alerts")
async def check_alerts(backends: Backends) -> Rounds:
    every_secs = backends.settings.alert_check_secs
    while True:
        if await writes.claim_turn_to_check_alerts(backends.database, every_secs):
            for scope in await load_all_org_scopes(backends.database):
                work = OrgsWork("checking the alerts of a dashboard", scope.org_id)
                errors = await _check_org_dashboards(backends, scope)
                backends.faults.note_or_clear(work, errors[0] if errors else None)
        yield every_secs / 2


async def _check_org_dashboards(backends: Backends, scope: Scope) -> list[Exception]:
    """Returns the errors of the dashboards that failed. Those neither silence the others nor end their own alerts."""
    database, checks, errors = backends.database, [], {}
    # A dashboard may watch labels. An alert quotes no transcript, so this scope may not read events.
    reader = replace(scope, permissions=frozenset({Permission.LABELS_READ}))
    for board in await saved.load_dashboards(database, scope):
        try:
            now = await clock.database_now(database)
            slice = await resolve_results(backends, reader, board.definition.aggregate_query(now))
            reading = MeasureRules(slice.catalogue.definitions, board.definition.display)
            subject = _CheckedDashboard(database, board, slice, reading, now)
            kinds = set(board.definition.alerts)
            checks += [await _check_alert_kind(backends, subject, kind) for kind in kinds]
        except StoreUnavailableError:
            raise
        except Exception as error:
            errors[board.id] = error
    destinations = await webhooks.load_destination_ids(backends, scope)
    write = partial(webhooks.alert_post_body, webhooks.org_home_url(backends.settings, scope.slug))
    await writes.start_and_end_alerts(database, scope, checks, set(errors), destinations, write)
    return list(errors.values())


class _CheckedDashboard(NamedTuple):
    database: Database
    board: Dashboard
    slice: Slice
    reading: MeasureRules
    now: datetime

    @property
    def window_query(self) -> AggregateQuery:
        return self.board.definition.aggregate_query(self.now)


_PastAlertByKey = Mapping[str | None, alerts.PastAlert]


def _keys_with_an_alert_on(past: _PastAlertByKey) -> set[str | None]:
    return {key for key, one in past.items() if not one.ended_at}


async def _check_alert_kind(backends: Backends, subject: _CheckedDashboard, kind: AlertKind) -> AlertCheck:
    past = await reads.load_last_alerts_by_key(subject.database, subject.slice.scope, subject.board.id, kind)
    found = await _CHECKS[kind](subject, past)
    display = subject.board.definition.display
    for key, trouble in found.items():
        is_new = key not in _keys_with_an_alert_on(past)
        is_of_a_score = kind in alerts.SCORE_ALERT_KINDS and alerts.is_key_watched(kind, key, display)
        if key and is_new and is_of_a_score and isinstance(trouble, alerts.AlertCondition):
            asked = explain_query_for_dashboard(
                subject.slice, key, trouble.fell_at, lower_is_better=subject.reading.lower_is_better(key)
            )
            # An alert is worth more without its cause than not at all.
            with suppress(QueryTooSlowError, BadQueryError):
                sides = [await resolve_slice(backends, subject.slice.scope, side) for side in asked.sides()]
                findings = (await load_explanation(subject.database, sides, asked)).findings
                found[key] = trouble._replace(why=findings[0].sentence if findings else None)
    return AlertCheck(subject.board, kind, found)


async def _load_threshold_states(subject: _CheckedDashboard, past: _PastAlertByKey) -> alerts.AlertStateByKey:
    live = await narrowed_to_live_runs(subject.database, subject.slice)
    window = await load_aggregate(subject.database, live, subject.window_query)
    return alerts.threshold_alert_states(window.figures, subject.reading, _keys_with_an_alert_on(past))


async def _load_regression_states(
    subject: _CheckedDashboard, past: _PastAlertByKey
) -> alerts.AlertStateByKey:
    """Looks at the dashboard's window and the one before. A session counts once, however often it was scored."""
    assert subject.window_query.ts_from
    both_windows = subject.slice.with_filters(
        ts_from=subject.now - 2 * (subject.now - subject.window_query.ts_from),
        evaluated="latest",
        history=False,
    )
    values = await load_recent_values(subject.database, both_windows, subject.window_query.featured_keys)
    suspected = await asyncio.to_thread(alerts.scores_that_may_have_fallen, values, subject.reading, past)
    earlier = {
        key: await load_earlier_values(subject.database, both_windows, key, values[key]) for key in suspected
    }
    return await asyncio.to_thread(alerts.regression_alert_states, values, subject.reading, past, earlier)


async def _load_failure_rate_states(subject: _CheckedDashboard, _: _PastAlertByKey) -> alerts.AlertStateByKey:
    """Looks at the last hour, whatever the window.

    A failure has no score or version, so those filters are set aside.
    """
    last_hour = subject.slice.without_result_tests().with_filters(
        ts_from=None, ts_to=None, evaluated_from=subject.now - timedelta(hours=1), history=False
    )
    aggregate = await load_aggregate(subject.database, last_hour, AggregateQuery())
    return alerts.failure_rate_alert_states(aggregate.figures)


async def _load_new_failure_states(
    subject: _CheckedDashboard, past: _PastAlertByKey
) -> alerts.AlertStateByKey:
    found = await load_new_failures(subject.database, subject.slice.including_unscored(), subject.now)
    return alerts.new_failure_alert_states(found, _keys_with_an_alert_on(past))


_CHECKS = {
    AlertKind.THRESHOLD: _load_threshold_states,
    AlertKind.REGRESSION: _load_regression_states,
    AlertKind.FAILURES: _load_failure_rate_states,
    AlertKind.FAILURE_GROUP: _load_new_failure_states,
}
