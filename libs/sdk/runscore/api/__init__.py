"""A typed client of the whole API."""

from runscore.api.administration import AdministrationRoutes
from runscore.api.errors import (
    ApiAccessError,
    ApiError,
    ApiNotFoundError,
    ApiUnavailableError,
    ApiUsageError,
)
from runscore.api.listing import Listing
from runscore.api.reports import ReportRoutes
from runscore.api.runs import RunRoutes
from runscore.api.scoring import ScoringRoutes

__all__ = [
    "Api",
    "ApiAccessError",
    "ApiError",
    "ApiNotFoundError",
    "ApiUnavailableError",
    "ApiUsageError",
    "Listing",
]


class Api(RunRoutes, ScoringRoutes, ReportRoutes, AdministrationRoutes):
    """Has a method for each route, which takes the route's parameters as keywords and returns its reply's model.

    `url`, `key` and `org` default to `RUNSCORE_URL`, `RUNSCORE_KEY` and `RUNSCORE_ORG`, then to what
    `runscore login` has kept, and then to a `runscore up` on this machine. With `key=""`, no key is sent.
    """
