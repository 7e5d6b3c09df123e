"""Tells Postgres how one evaluator's calls are going, and that a dispatcher is there to make them."""

import asyncio
import time
from collections import deque

from runscore_contracts.states import Trouble
from runscore_domain.health import SERVED_EVERY_SECS
from runscore_domain.next_step import Outcome, Pending, Result, Transient
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds
from runscore_runtime.waiting import until_set
from runscore_store.records.evaluators import calls
from runscore_store.records.evaluators.calls import CallReport
from runscore_store.tables.evaluators import EvaluatorRow

_BETWEEN_REPORTS_SECS = 0.1
_RATE_OVER_SECS = 5


class Reporter:
    def __init__(self, evaluator: EvaluatorRow) -> None:
        self._evaluator = evaluator
        self._report = CallReport(has_just_started=True)
        self._has_news = asyncio.Event()
        self._good_times: deque[float] = deque(maxlen=1000)
        self._last_call_was_bad = False

    def note_call(self, outcome: Outcome, sent_at: float) -> None:
        report, now = self._report, time.monotonic()
        if isinstance(outcome, Pending) or (isinstance(outcome, Result) and not outcome.error):
            report.good, report.last_good_at = report.good + 1, now
            self._good_times.append(now)
            self._last_call_was_bad = False
        elif outcome.trouble:
            cause = outcome.cause if isinstance(outcome, Transient) else outcome.error or ""
            report.bad += not self._last_call_was_bad
            report.last_bad_at, self._last_call_was_bad = now, True
            report.trouble, report.cause = outcome.trouble, cause
            if isinstance(outcome, Transient) and outcome.trouble is Trouble.RATE_LIMITED:
                report.refused_call_sent_at = sent_at
                report.retry_after_secs = max(report.retry_after_secs, outcome.retry_after_secs)
        self._has_news.set()

    def _good_calls_per_sec(self, now: float) -> float:
        recent = [at for at in self._good_times if now - at < _RATE_OVER_SECS]
        return len(recent) / max(now - recent[0], 1) if recent else 0

    async def keep_reporting(self, backends: Backends) -> Rounds:
        """A report that cannot be written is dropped: the next calls say the same."""
        evaluator = self._evaluator
        while True:
            report, self._report, now = self._report, CallReport(), time.monotonic()
            self._has_news.clear()
            report.good_rate = self._good_calls_per_sec(now) if report.refused_call_sent_at else 0
            await calls.store_call_report(backends.database, evaluator.lane, evaluator.revision, report, now)
            yield _BETWEEN_REPORTS_SECS
            await until_set(self._has_news, at_most_secs=backends.settings.scaled(SERVED_EVERY_SECS))
