"""Checks the dashboards that have alerts."""

import asyncio
from datetime import datetime, timedelta
from functools import partial

from runscore_contracts.alerts import AlertKind
from runscore_domain import alerts
from runscore_domain.dashboards import Dashboard
from runscore_domain.dimensions import Source, columns_of
from runscore_domain.errors import StoreUnavailableError
from runscore_domain.reading import Reading
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_scheduler.alerts import webhooks
from runscore_store import clock
from runscore_store.alerts import reads, runs, writes
from runscore_store.alerts.writes import Check
from runscore_store.analysis.aggregate import aggregate
from runscore_store.dashboards import saved
from runscore_store.database import Database
from runscore_store.measures import definitions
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
    database, checks, errors = backends.database, [], {}
    for board in await saved.list_all(database, scope):
        try:
            now = await clock.now(database)
            checks += [
                Check(board, kind, await _CHECKS[kind](database, scope, board, now))
                for kind in set(board.definition.alerts)
            ]
        except StoreUnavailableError:
            raise
        except Exception as error:
            errors[board.id] = error
    destinations = list(webhooks.destinations(backends.settings)) if scope.org_id == DEFAULT_ORG_ID else []
    write = partial(webhooks.write_body, backends.settings.public_url)
    await writes.apply(database, scope, checks, set(errors), destinations, write)
    return list(errors.values())


async def _in_the_red(database: Database, scope: Scope, board: Dashboard, now: datetime) -> alerts.Found:
    reading = Reading(await definitions.every(database, scope), board.definition.display)
    return alerts.in_the_red(await aggregate(database, scope, board.definition.query(now)), reading)


async def _fallen(database: Database, scope: Scope, board: Dashboard, now: datetime) -> alerts.Found:
    """Over its window and the one before. A session counts once, however often it was scored."""
    query = board.definition.query(now)
    assert query.ts_from
    query = query.model_copy(update={"ts_from": now - 2 * (now - query.ts_from), "latest_per_session": True})
    reading = Reading(await definitions.every(database, scope), board.definition.display)
    past = await reads.past_regressions(database, scope, board.id)
    return await asyncio.to_thread(alerts.fallen, await runs.latest(database, scope, query), reading, past)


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
    AlertKind.REGRESSION: _fallen,
    AlertKind.FAILURES: _failing,
}
