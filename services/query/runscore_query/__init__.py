"""Serves what has been stored, and manages keys and dashboards."""

from runscore_query import dashboards, evaluations, events, keys, sessions, status
from runscore_runtime.service import Service

_ALSO_UNPREFIXED = [evaluations.unprefixed, events.unprefixed, sessions.unprefixed]

service = Service(
    routers=[
        *_ALSO_UNPREFIXED,
        evaluations.router,
        events.router,
        sessions.router,
        dashboards.router,
        keys.router,
        status.router,
    ],
    unprefixed=_ALSO_UNPREFIXED,
)
