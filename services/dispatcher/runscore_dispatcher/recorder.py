"""Writes the steps that are waiting in one transaction. An answer may have been paid for, so none is given up."""

import logging
from functools import partial

from runscore_contracts.messages import Lane
from runscore_contracts.states import Trouble
from runscore_domain.errors import StoreUnavailableError
from runscore_domain.next_step import Result, failure
from runscore_runtime.backends import Backends
from runscore_runtime.batching import Batcher
from runscore_runtime.lanes import name_lane_work
from runscore_runtime.telemetry import metrics
from runscore_runtime.waiting import pause
from runscore_store.records.jobs import steps
from runscore_store.records.jobs.steps import TakenStep, WriteOutcome

log = logging.getLogger(__name__)

_BATCH = 128
# A transaction costs as much as several of its results.
_FILL_SECS = 0.02
_RETRY_SECS = 0.5


class Recorder:
    def __init__(self, backends: Backends, lane: Lane) -> None:
        self._faults = backends.faults
        self._retry_secs = backends.settings.scaled(_RETRY_SECS)
        self._work = name_lane_work(lane, "recording the results of")
        self._write = partial(steps.write_steps, backends.database, lane)
        write_unless_locked = partial(self._write, wait=False)
        self._batcher = Batcher[TakenStep, WriteOutcome | float](write_unless_locked, _BATCH, _FILL_SECS)

    async def close(self) -> None:
        await self._batcher.close()
        self._faults.clear(self._work)

    async def record(self, taken: TakenStep) -> float | None:
        """Returns the seconds until the job is due again, or None if it is not."""
        while True:
            try:
                written = await self._write_with_fallbacks(taken)
            except Exception as error:
                self._faults.note(self._work, error, is_essential=True)
                await pause(self._retry_secs)
                continue
            self._faults.clear(self._work)
            if written is WriteOutcome.LOST:
                why = "its lease had passed on or its session is gone"
                log.warning("job %s: %s, so this result was not recorded", taken.lease.job_id, why)
            return None if isinstance(written, WriteOutcome) else written

    async def _write_with_fallbacks(self, taken: TakenStep) -> WriteOutcome | float:
        """Writes the step in a batch, or else alone. A result that cannot be stored becomes an error that says so."""
        try:
            written = await self._batcher.submit(taken)
            if written is WriteOutcome.BUSY:
                # The lock was most likely held for another evaluator's result, which has been written by now.
                written = await self._batcher.submit(taken)
        except StoreUnavailableError:
            raise
        except Exception:
            written = WriteOutcome.BUSY
        if written is WriteOutcome.BUSY:
            try:
                (written,) = await self._write([taken], wait=True)
            except StoreUnavailableError:
                raise
            except Exception as error:
                reason = f"the evaluator answered, but its reply cannot be stored ({type(error).__name__})"
                taken = taken._replace(step=failure(reason, Trouble.FAILING))
                (written,) = await self._write([taken], wait=True)
                log.error("job %s: its reply cannot be stored", taken.lease.job_id, exc_info=error)
        if written is WriteOutcome.RECORDED and isinstance(taken.step, Result):
            metrics.evaluations.add(1, {"status": taken.step.status.value})
        return written
