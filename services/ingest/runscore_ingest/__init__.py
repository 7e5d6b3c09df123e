"""Takes events and OpenTelemetry traces over HTTP, stores them, and announces the sessions that have ended."""

from contextlib import AbstractAsyncContextManager, nullcontext

from runscore_ingest import announcing, profiling
from runscore_ingest.events import api as events_api
from runscore_ingest.otlp import api as otlp_api
from runscore_ingest.otlp import holding
from runscore_runtime.backends import Backends
from runscore_runtime.http.probes import WRITING
from runscore_runtime.service import Service


def _serve_grpc_if_configured(backends: Backends, host: str) -> AbstractAsyncContextManager[None]:
    if not backends.settings.otlp_grpc_port:
        return nullcontext()
    # The import is here so that only those who use gRPC pay for loading it.
    from runscore_ingest.otlp import over_grpc

    return over_grpc.serving_grpc(backends, host)


service = Service(
    routers=[events_api.router, otlp_api.router],
    unprefixed=[events_api.router, otlp_api.langfuse_router],
    loops=[
        announcing.publish_ends_in_turns,
        holding.release_quiet_traces,
        holding.release_joined_traces,
        holding.look_at_held_traces,
        holding.drop_old_unread_senders,
        profiling.examine_quiet_sessions,
        profiling.profile_stored_sessions,
        profiling.report_set_aside_sessions,
    ],
    other_server=_serve_grpc_if_configured,
    checks=[WRITING],
)
