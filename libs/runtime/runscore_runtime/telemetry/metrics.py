"""Runscore's own metrics. No label names a session, an agent or anything else that users choose."""

from opentelemetry.metrics import get_meter

_meter = get_meter("runscore")
_counter = _meter.create_counter

events = _counter("runscore.events", "{event}", "Events received, by `outcome`: accepted or refused.")
evaluations = _counter("runscore.evaluations", "{evaluation}", "Evaluations recorded, by `status`.")
retries = _counter("runscore.retries", "{retry}", "Transient failures that will be retried.")
evaluator_duration = _meter.create_histogram(
    "runscore.evaluator.duration",
    "s",
    "Calls to the evaluator, by `call`: dispatch or poll.",
    explicit_bucket_boundaries_advisory=[0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60],
)
