"""Traces and metrics, set up from the standard `OTEL_*` variables. Neither ever holds a transcript or a secret."""

import os
import random
from contextlib import AbstractContextManager

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, Span, SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runscore_contracts import __version__
from runscore_domain.errors import SettingsError
from runscore_runtime.telemetry.logs import set_up_logs

_tracer = trace.get_tracer("runscore")
_w3c = TraceContextTextMapPropagator()
# A span that nobody collects would cost as much as storing a few events, so then only the trace's id is passed on.
_collected = False


def _is_exported(signal: str) -> bool:
    def setting(name: str) -> str | None:
        general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or general

    if not setting("ENDPOINT") or os.environ.get(f"OTEL_{signal}_EXPORTER") == "none":
        return False
    if setting("PROTOCOL") not in (None, "", "http/protobuf"):
        cause = "only http/protobuf is supported, usually on port 4318"
        raise SettingsError(f"OTEL_EXPORTER_OTLP_PROTOCOL: {cause}")
    return True


def set_up(service_name: str) -> None:
    global _collected
    _collected = _is_exported("TRACES")
    name = os.environ.get("OTEL_SERVICE_NAME") or service_name
    set_up_logs(name)
    resource = Resource.create({SERVICE_NAME: name, SERVICE_VERSION: __version__})
    tracing = TracerProvider(resource=resource)
    readers: list[MetricReader] = [PrometheusMetricReader()]
    if _collected:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    if _is_exported("METRICS"):
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

        readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(MeterProvider(readers, resource))


def new_traceparent() -> str:
    return f"00-{random.getrandbits(128):032x}-{random.getrandbits(64):016x}-01"


def current_traceparent(context: Context | None = None) -> str | None:
    carrier: dict[str, str] = {}
    _w3c.inject(carrier, context)
    return carrier.get("traceparent")


def span_under(
    traceparent: str | None, name: str, kind: SpanKind = SpanKind.INTERNAL
) -> AbstractContextManager[Span]:
    """Rows carry the trace, not messages, so work that the sweep recovers stays in it."""
    parent = _w3c.extract({"traceparent": traceparent} if traceparent else {}, Context())
    if not _collected:
        return trace.use_span(trace.get_current_span(parent))
    return _tracer.start_as_current_span(
        name, parent, kind, record_exception=False, set_status_on_exception=False
    )


def start_linked_trace() -> str | None:
    """Starts a trace for one of a batch's many sessions, linked both ways with the request's."""
    if not _collected:
        return new_traceparent()
    request = trace.get_current_span()
    root = _tracer.start_span("session ended", Context(), links=[Link(request.get_span_context())])
    request.add_link(root.get_span_context())
    root.end()
    return current_traceparent(trace.set_span_in_context(root))
