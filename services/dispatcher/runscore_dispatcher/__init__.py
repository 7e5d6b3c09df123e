"""Calls the evaluators, retries and polls them, and records each job's one result."""

from runscore_dispatcher.lane import LaneWorker
from runscore_runtime.http.probes import BROKER, WRITING
from runscore_runtime.lanes import for_each_evaluator
from runscore_runtime.service import Service

service = Service(loops=[for_each_evaluator(lambda *lane: LaneWorker(*lane).run())], checks=[WRITING, BROKER])
