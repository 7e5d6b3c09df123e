"""Serves what has been stored, as an API and as pages, and manages keys and dashboards."""

from runscore_query.access import api as access_api
from runscore_query.access import pages as access_pages
from runscore_query.access import sign_in
from runscore_query.analysis import pages as analysis_pages
from runscore_query.backfills import api as backfills_api
from runscore_query.backfills import pages as backfills_pages
from runscore_query.dashboards import api as dashboards_api
from runscore_query.dashboards import pages as dashboards_pages
from runscore_query.evaluations import api as evaluations_api
from runscore_query.evaluators import api as evaluators_api
from runscore_query.evaluators import pages as evaluators_pages
from runscore_query.events import api as events_api
from runscore_query.events import pages as events_pages
from runscore_query.sessions import api as sessions_api
from runscore_query.sessions import grid
from runscore_query.sessions import pages as sessions_pages
from runscore_query.web import assets
from runscore_runtime.service import Service

_ALSO_UNPREFIXED = [evaluations_api.unprefixed, events_api.unprefixed, sessions_api.unprefixed]

PAGES = [
    assets.router,
    sign_in.router,
    events_pages.router,
    grid.router,
    sessions_pages.router,
    dashboards_pages.router,
    analysis_pages.router,
    backfills_pages.router,
    evaluators_pages.router,
    access_pages.router,
]

service = Service(
    routers=[
        *_ALSO_UNPREFIXED,
        evaluations_api.router,
        events_api.router,
        sessions_api.router,
        backfills_api.router,
        dashboards_api.router,
        access_api.router,
        evaluators_api.router,
    ],
    unprefixed=[*_ALSO_UNPREFIXED, *PAGES],
)
