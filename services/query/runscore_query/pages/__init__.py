"""The web pages: server-rendered, with their filters in the URL."""

from runscore_query.pages import (
    assets,
    backfill,
    compare,
    dashboards,
    grid,
    keys,
    queue,
    session,
    sign_in,
    stream,
)

ROUTERS = [
    module.router
    for module in (assets, sign_in, stream, grid, session, dashboards, compare, backfill, queue, keys)
]
