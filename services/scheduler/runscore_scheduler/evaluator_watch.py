"""Keeps in Postgres each evaluator's `/config` and health."""

import logging
import time

from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.probe import check_health_and_config
from runscore_runtime.evaluator_client.targets import HttpTarget, Target
from runscore_runtime.lanes import for_each_evaluator, name_lane_work
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.evaluators import calls, reads
from runscore_store.tables.evaluators import EvaluatorRow

log = logging.getLogger(__name__)

_LOOK_EVERY_SECS = 2
_FIRST_RETRY_SECS = 1
_LAST_RETRY_SECS = 30


async def _keep_checking(backends: Backends, evaluator: EvaluatorRow, target: Target) -> None:
    if not isinstance(target, HttpTarget):
        # A judge's provider has no `/config` or `/health`.
        return
    lane, client = evaluator.lane, target.client
    database, refresh_secs = backends.database, backends.settings.evaluator_config_refresh_secs

    @loop(name_lane_work(lane, "checking"))
    async def check_now_and_then(_: Backends) -> Rounds:
        retry_secs, last_fault = _FIRST_RETRY_SECS, None
        while True:
            found = await check_health_and_config(client)
            await calls.store_check(database, lane, evaluator.revision, found)
            fault = found.config_error or found.health_error
            if fault and fault != last_fault:
                log.warning("checking /config and /health of the evaluator %s: %s", lane.evaluator, fault)
            last_fault = fault
            wait_secs = min(refresh_secs, backends.settings.scaled(retry_secs)) if fault else refresh_secs
            next_at = time.monotonic() + wait_secs
            retry_secs = min(retry_secs * 2, _LAST_RETRY_SECS) if fault else _FIRST_RETRY_SECS
            while (left_secs := next_at - time.monotonic()) > 0:
                yield min(left_secs, backends.settings.scaled(_LOOK_EVERY_SECS))
                # Taking over from another endpoint clears what was known.
                if not await reads.has_been_checked(database, lane):
                    break

    await check_now_and_then(backends)


read_configs = for_each_evaluator(_keep_checking)
