"""Checks the dashboards that have alerts."""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from runscore_domain.dashboards import AlertKind, Dashboard
from runscore_domain.filters import AggregateQuery, CompareQuery, EvaluationFilter
from runscore_runtime.backends import Backends
from runscore_runtime.waiting import pause
from runscore_scheduler.alerts import webhooks
from runscore_store.alerts import writes as alerts
from runscore_store.alerts.writes import Finding
from runscore_store.analysis.aggregate import aggregate
from runscore_store.analysis.compare import compare
from runscore_store.dashboards import writes as dashboards
from runscore_store.database import Database, QueryTooSlowError, StoreUnavailableError
from runscore_store.facets import names as facets

log = logging.getLogger(__name__)

_FEWEST_FOR_A_MEAN = 5
_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.2

Found = AsyncIterator[tuple[str | None, str]]


async def check_alerts(backends: Backends) -> None:
    every_secs = backends.settings.alert_check_secs
    while True:
        await pause(every_secs / 2)
        with suppress(StoreUnavailableError, QueryTooSlowError):
            if await alerts.take_turn(backends.database, every_secs):
                await _check_all(backends)


async def _check_all(backends: Backends) -> None:
    findings, unchecked = [], set()
    for board in await dashboards.list_all(backends.database):
        try:
            query = board.definition.query(datetime.now(UTC))
            findings += [
                Finding(board.id, kind, key, board.name, message)
                for kind in set(board.definition.alerts)
                async for key, message in _CHECKS[kind](backends.database, board, query)
            ]
        except StoreUnavailableError:
            raise
        except Exception:
            # One dashboard that is too heavy must not silence the others, nor end its own alerts.
            log.exception("the alerts of dashboard %s could not be checked", board.id)
            unchecked.add(board.id)
    write = partial(webhooks.write_body, backends.settings.public_url)
    await alerts.apply(
        backends.database, findings, unchecked, list(webhooks.destinations(backends.settings)), write
    )


def _is_watched(key: str, query: AggregateQuery) -> bool:
    return not query.featured_keys or key in query.featured_keys


async def _in_the_red(database: Database, board: Dashboard, query: AggregateQuery) -> Found:
    display, unbounded = (
        board.definition.display,
        await facets.values(database, facets.Facet.UNBOUNDED_SCORE_KEY),
    )
    for stat in (await aggregate(database, query)).score_stats:
        bounds = display.bounds(stat.key, is_unit=stat.key not in unbounded)
        watched = _is_watched(stat.key, query) and stat.count >= _FEWEST_FOR_A_MEAN
        if watched and bounds and not display.reaches(stat.key, stat.avg, bounds[1]):
            mean = f"{stat.key} averages {stat.avg:.3g} over {stat.count:,} evaluations"
            yield stat.key, f"{mean}, past its threshold of {bounds[1]:g}"


async def _clearly_worse(database: Database, board: Dashboard, query: AggregateQuery) -> Found:
    assert query.ts_from
    assert query.ts_to
    start, end = query.ts_from, query.ts_to
    filters = query.model_dump(include=set(EvaluationFilter.model_fields) - {"ts_from", "ts_to"})
    windows = {"baseline": f"{start - (end - start)}..{start}", "candidate": f"{start}..{end}"}
    for score in (await compare(database, CompareQuery(by="time", **filters, **windows))).scores:
        worse = "better" if board.definition.display.lower_is_better(score.key) else "worse"
        if score.verdict == worse and _is_watched(score.key, query):
            change = f"{score.baseline.avg:.3g} to {score.candidate.avg:.3g}"
            yield score.key, f"{score.key} is clearly worse than in the previous window: {change}"


async def _failing(database: Database, _: Dashboard, query: AggregateQuery) -> Found:
    """In the last hour, whatever the window. A failure has no score or version, so those filters are set aside."""
    unfiltered: dict[str, object] = {
        "status": [],
        "score_filters": [],
        "evaluator_version": [],
        "ts_to": None,
    }
    recent = {"time_field": "completed_at", "ts_from": datetime.now(UTC) - timedelta(hours=1)}
    found = await aggregate(database, query.model_copy(update=unfiltered | recent))
    failed = found.total - found.status_counts.done
    if failed >= max(_FEWEST_FAILURES, _FAILING_SHARE * found.total):
        yield None, f"{failed:,} of {found.total:,} evaluations failed in the last hour"


_CHECKS = {
    AlertKind.THRESHOLD: _in_the_red,
    AlertKind.REGRESSION: _clearly_worse,
    AlertKind.FAILURES: _failing,
}
