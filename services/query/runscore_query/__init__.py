"""Serves what has been stored, as an API and as pages, and manages keys and dashboards.

Each feature has a `service.py`, which checks the permission and does the work for both its `api.py` and its `pages.py`.
"""

from importlib import import_module

from runscore_query.labels.api import langfuse_router
from runscore_query.web import assets
from runscore_query.web.shell import lost_page
from runscore_runtime.service import Service

_FEATURES = (
    "access",
    "signing_in",
    "members",
    "orgs",
    "events",
    "sessions",
    "dashboards",
    "analysis",
    "backfills",
    "evaluators",
    "evaluations",
    "measures",
    "causes",
    "failures",
    "labels",
    "agreement",
)
_APIS = [import_module(f"{__name__}.{feature}.api") for feature in _FEATURES]
_ALSO_UNPREFIXED = [api.unprefixed for api in _APIS if hasattr(api, "unprefixed")]

PAGES = [assets.router, *(import_module(f"{__name__}.{feature}.pages").router for feature in _FEATURES)]

service = Service(
    routers=[*_ALSO_UNPREFIXED, *(api.router for api in _APIS)],
    unprefixed=[*_ALSO_UNPREFIXED, langfuse_router, *PAGES],
    lost_page=lost_page,
)
