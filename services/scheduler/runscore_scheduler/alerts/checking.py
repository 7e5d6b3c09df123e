"""Checks the dashboards that have alerts."""

from datetime import datetime, timedelta
from functools import partial

from runscore_contracts.alerts import AlertKind
from runscore_domain import alerts, facets
from runscore_domain.dashboards import Dashboard
from runscore_domain.dimensions import Source, columns_of
from runscore_domain.errors import StoreUnavailableError
from runscore_domain.filters import CompareQuery, EvaluationFilter
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_scheduler.alerts import webhooks
from runscore_store import clock
from runscore_store.alerts import writes
from runscore_store.alerts.writes import Finding
from runscore_store.analysis.aggregate import aggregate
from runscore_store.analysis.compare import compare
from runscore_store.dashboards import saved
from runscore_store.database import Database
from runscore_store.facets import names
from runscore_store.orgs.reads import every_scope
from runscore_store.scope import DEFAULT_ORG_ID, Scope

_ONE_DASHBOARD = "checking the alerts of a dashboard"


@loop("checking alerts")
async def check_alerts(backends: Backends) -> Rounds:
    every_secs = backends.settings.alert_check_secs
    while True:
        if await writes.take_turn(backends.database, every_secs):
            scopes = await every_scope(backends.database)
            if errors := [error for scope in scopes for error in await _check(backends, scope)]:
                backends.faults.note(_ONE_DASHBOARD, errors[0])
            else:
                backends.faults.clear(_ONE_DASHBOARD)
        yield every_secs / 2


async def _check(backends: Backends, scope: Scope) -> list[Exception]:
    """A dashboard that is too heavy neither silences the others nor ends its own alerts. Its error is returned."""
    database, findings, errors = backends.database, [], {}
    for board in await saved.list_all(database, scope):
        try:
            now = await clock.now(database)
            findings += [
                Finding(board.id, kind, key, board.name, message)
                for kind in set(board.definition.alerts)
                for key, message in await _CHECKS[kind](database, scope, board, now)
            ]
        except StoreUnavailableError:
            raise
        except Exception as error:
            errors[board.id] = error
    destinations = list(webhooks.destinations(backends.settings)) if scope.org_id == DEFAULT_ORG_ID else []
    write = partial(webhooks.write_body, backends.settings.public_url)
    await writes.apply(database, scope, findings, set(errors), destinations, write)
    return list(errors.values())


async def _in_the_red(database: Database, scope: Scope, board: Dashboard, now: datetime) -> alerts.Found:
    unbounded_keys = await names.of_kind(database, scope, facets.UNBOUNDED_SCORE_KEY)
    window = await aggregate(database, scope, board.definition.query(now))
    return alerts.in_the_red(window, board.definition.display, unbounded_keys)


async def _clearly_worse(database: Database, scope: Scope, board: Dashboard, now: datetime) -> alerts.Found:
    query = board.definition.query(now)
    start = query.ts_from
    assert start
    filters = query.model_dump(include=set(EvaluationFilter.model_fields) - {"ts_from", "ts_to"})
    windows = {"baseline": f"{start - (now - start)}..{start}", "candidate": f"{start}..{now}"}
    comparison = await compare(database, scope, CompareQuery(by="time", **filters, **windows))
    return alerts.clearly_worse(comparison, board.definition.display)


async def _failing(database: Database, scope: Scope, board: Dashboard, now: datetime) -> alerts.Found:
    """In the last hour, whatever the window. A failure has no score or version, so those filters are set aside."""
    unfiltered: dict[str, object] = {
        name: []
        for name in ("status", "score_filters", "category", *columns_of(Source.EVALUATION))
        if name != "evaluator"
    }
    recent = {"time_field": "completed_at", "ts_from": now - timedelta(hours=1), "ts_to": None}
    query = board.definition.query(now).model_copy(update=unfiltered | recent)
    return alerts.failing(await aggregate(database, scope, query))


_CHECKS = {
    AlertKind.THRESHOLD: _in_the_red,
    AlertKind.REGRESSION: _clearly_worse,
    AlertKind.FAILURES: _failing,
}
