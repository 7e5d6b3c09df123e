"""Takes events and OpenTelemetry traces over HTTP, stores them, and announces the sessions that have ended."""

from runscore_ingest.events import api as routes
from runscore_ingest.otlp import api as route
from runscore_ingest.otlp import holding
from runscore_runtime.service import Service

service = Service(
    routers=[routes.router, route.router], unprefixed=[routes.router], loops=[holding.release_quiet_traces]
)
