"""Calls the evaluator, retries and polls it, and records each job's one result."""

from runscore_dispatcher.lane import consume_jobs
from runscore_runtime.service import Service

service = Service(loops=[consume_jobs], needs_broker=True)
