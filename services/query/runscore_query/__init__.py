"""Serves what has been stored, as an API and as pages, and manages keys and dashboards."""

from runscore_query import backfills, dashboards, evaluations, events, keys, pages, sessions, status
from runscore_runtime.service import Service

_ALSO_UNPREFIXED = [evaluations.unprefixed, events.unprefixed, sessions.unprefixed]

service = Service(
    routers=[
        *_ALSO_UNPREFIXED,
        evaluations.router,
        events.router,
        sessions.router,
        backfills.router,
        dashboards.router,
        keys.router,
        status.router,
    ],
    unprefixed=[*_ALSO_UNPREFIXED, *pages.ROUTERS],
)
