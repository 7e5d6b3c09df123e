"""Serves what has been stored: events, evaluations and jobs."""

from runscore_query import evaluations, events, sessions
from runscore_runtime.service import Service

_ROUTERS = [evaluations.router, events.router, sessions.router]

service = Service(routers=_ROUTERS, unprefixed=_ROUTERS)
