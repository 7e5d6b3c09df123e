"""Checks the dashboards that have alerts."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from runscore_contracts.alerts import AlertKind
from runscore_contracts.dashboards import Dashboard
from runscore_contracts.dimensions import Source, columns_of
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.reading import Reading
from runscore_domain import alerts
from runscore_domain.errors import BadQueryError, QueryTooSlowError, StoreUnavailableError
from runscore_runtime.backends import Backends
from runscore_runtime.faults import OrgsWork
from runscore_runtime.loops import Rounds, loop
from runscore_scheduler.alerts import webhooks
from runscore_store.database import clock
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import dashboards as saved
from runscore_store.records import definitions
from runscore_store.records.alerts import reads, writes
from runscore_store.records.alerts.writes import Check
from runscore_store.records.orgs.reads import every_scope
from runscore_store.reports import explaining
from runscore_store.reports import new_failures as news
from runscore_store.reports import recent_scores as runs
from runscore_store.reports.aggregate import aggregate


@loop("checking alerts")
async def check_alerts(backends: Backends) -> Rounds:
    every_secs = backends.settings.alert_check_secs
    while True:
        if await writes.take_turn(backends.database, every_secs):
            for scope in await every_scope(backends.database):
                work = OrgsWork("checking the alerts of a dashboard", scope.org_id)
                if errors := await _check(backends, scope):
                    backends.faults.note(work, errors[0])
                else:
                    backends.faults.clear(work)
        yield every_secs / 2


async def _check(backends: Backends, scope: Scope) -> list[Exception]:
    """A dashboard that is too heavy neither silences the others nor ends its own alerts. Its error is returned."""
    database, checks, errors = backends.database, [], {}
    for board in await saved.list_all(database, scope):
        try:
            reading = Reading(await definitions.every(database, scope), board.definition.display)
            subject = _Subject(database, scope, board, reading, await clock.now(database))
            checks += [await _check_one(subject, kind) for kind in set(board.definition.alerts)]
        except StoreUnavailableError:
            raise
        except Exception as error:
            errors[board.id] = error
    destinations = await webhooks.destinations_of(backends, scope)
    write = partial(webhooks.write_body, webhooks.home_of(backends.settings, scope.slug))
    await writes.apply(database, scope, checks, set(errors), destinations, write)
    return list(errors.values())


class _Subject(NamedTuple):
    database: Database
    scope: Scope
    board: Dashboard
    reading: Reading
    now: datetime

    @property
    def query(self) -> AggregateQuery:
        return self.board.definition.query(self.now)


_Pasts = Mapping[str | None, alerts.Past]


async def _check_one(of: _Subject, kind: AlertKind) -> Check:
    past = await reads.past(of.database, of.scope, of.board.id, kind)
    found = await _CHECKS[kind](of, past)
    for key, trouble in found.items():
        is_new = key not in past or past[key].ended_at
        is_of_a_score = kind in alerts.OF_SCORES and alerts.is_watched(kind, key, of.board.definition.display)
        if key and is_new and is_of_a_score and isinstance(trouble, alerts.Trouble):
            asked = of.board.definition.why(
                key, of.now, trouble.fell_at, lower_is_better=of.reading.lower_is_better(key)
            )
            # An alert is worth more without its cause than not at all.
            with suppress(QueryTooSlowError, BadQueryError):
                findings = (await explaining.explain(of.database, of.scope, asked)).findings
                found[key] = trouble._replace(why=findings[0].sentence if findings else None)
    return Check(of.board, kind, found)


async def _in_the_red(of: _Subject, past: _Pasts) -> alerts.Found:
    on = [key for key, one in past.items() if not one.ended_at]
    return alerts.in_the_red(await aggregate(of.database, of.scope, of.query), of.reading, on)


async def _fallen(of: _Subject, past: _Pasts) -> alerts.Found:
    """Over its window and the one before. A session counts once, however often it was scored."""
    assert of.query.ts_from
    query = of.query.model_copy(
        update={"ts_from": of.now - 2 * (of.now - of.query.ts_from), "latest_per_session": True}
    )
    return await asyncio.to_thread(
        alerts.fallen, await runs.latest(of.database, of.scope, query), of.reading, past
    )


async def _failing(of: _Subject, _: _Pasts) -> alerts.Found:
    """In the last hour, whatever the window. A failure has no score or version, so those filters are set aside."""
    unfiltered: dict[str, object] = {
        name: []
        for name in ("status", "score_filters", "category", "featured_keys", *columns_of(Source.EVALUATION))
        if name != "evaluator"
    }
    recent = {"time_field": "completed_at", "ts_from": of.now - timedelta(hours=1), "ts_to": None}
    return alerts.failing(
        await aggregate(of.database, of.scope, of.query.model_copy(update=unfiltered | recent))
    )


async def _new_failures(of: _Subject, _: _Pasts) -> alerts.Found:
    found = await news.of_slice(of.database, of.scope, of.query.of_sessions(), of.now)
    return {group_id: alerts.Trouble(message) for group_id, message in found.items()}


_CHECKS = {
    AlertKind.THRESHOLD: _in_the_red,
    AlertKind.REGRESSION: _fallen,
    AlertKind.FAILURES: _failing,
    AlertKind.FAILURE_GROUP: _new_failures,
}
