"""Decides when a session is evaluated, and recovers work whose message was lost."""

from runscore_runtime.service import Service
from runscore_scheduler.evaluator_watch import watch_evaluator
from runscore_scheduler.gauges import measure_backlog
from runscore_scheduler.scheduling import consume_ends, sweep_forever

service = Service(loops=[watch_evaluator, consume_ends, sweep_forever, measure_backlog])
