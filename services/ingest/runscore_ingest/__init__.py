"""Takes events and OpenTelemetry traces over HTTP, stores them, and announces the sessions that have ended."""

from runscore_ingest.events import api as events_api
from runscore_ingest.otlp import api as otlp_api
from runscore_ingest.otlp import holding
from runscore_runtime.http.probes import WRITING
from runscore_runtime.service import Service

service = Service(
    routers=[events_api.router, otlp_api.router],
    unprefixed=[events_api.router, otlp_api.as_langfuse],
    loops=[holding.release_quiet_traces, holding.release_joined_traces],
    checks=[WRITING],
)
