"""Serves a judge as an evaluator, so that no transcript is paid for twice."""

import asyncio
import uuid
from dataclasses import dataclass, field

from runscore.evaluator import EvaluationError, Evaluator, RetryLater
from runscore.judge.asking import Grade, Judge, Question
from runscore.judge.errors import JudgeError
from runscore_contracts.evaluator import EvalRequest, EvalResponse, EvaluatorConfig, JobPending
from runscore_contracts.limits import JUDGES_INACTIVITY_SECS

_KEEP_SECS = 2 * 3600
_OWN_RETRY_PAUSES_SECS = (1, 2, 4, 8, 16, 32, 60, 60, 60)
_LONGEST_PAUSE_SECS = 300


@dataclass
class _GradingJob:
    result: asyncio.Task[EvalResponse] = field(init=False)
    deferred: bool = False


class ServedJudge:
    """Serves a judge over HTTP. Its jobs live in memory, so run only one copy."""

    def __init__(self, judge: Judge, *, defer_after_secs: float, concurrency: int) -> None:
        self._judge = judge
        self._defer_after_secs = defer_after_secs
        self._slots = asyncio.Semaphore(concurrency)
        self._jobs: dict[str, _GradingJob] = {}

    def as_evaluator(self, token: str | None) -> Evaluator:
        app = Evaluator(token, title="Runscore judge")
        app.evaluator(self._result_or_pending_for_run)
        app.job_lookup(self._result_or_pending_for_job)
        app.config(lambda: EvaluatorConfig(inactivity_timeout_secs=JUDGES_INACTIVITY_SECS))
        return app

    async def _result_or_pending_for_run(self, run: EvalRequest) -> EvalResponse | JobPending:
        key = run.idempotency_key or uuid.uuid4().hex
        if key not in self._jobs:
            job = self._jobs[key] = _GradingJob()
            job.result = asyncio.create_task(self._grade_run(job, run))
            job.result.add_done_callback(lambda _: self._forget_job_in_time(key))
        job = self._jobs[key]
        await asyncio.wait([job.result], timeout=self._defer_after_secs)
        if job.result.done():
            return job.result.result()
        job.deferred = True
        return JobPending(job_id=key, next_poll_secs=2)

    def _forget_job_in_time(self, key: str) -> None:
        result = self._jobs[key].result
        if result.cancelled() or isinstance(result.exception(), RetryLater):
            del self._jobs[key]
        else:
            asyncio.get_running_loop().call_later(_KEEP_SECS, self._jobs.pop, key)

    async def _result_or_pending_for_job(self, key: str) -> EvalResponse | JobPending:
        if key not in self._jobs:
            raise EvaluationError("the judge restarted and lost this job; re-evaluate the session")
        result = self._jobs[key].result
        return result.result() if result.done() else JobPending(job_id=key, next_poll_secs=2)

    async def _grade_run(self, job: _GradingJob, run: EvalRequest) -> EvalResponse:
        version = self._judge.version
        try:
            question = await asyncio.to_thread(self._judge.build_question, run)
            del run
            grade = await self._ask_until_answered(job, question)
        except JudgeError as error:
            raise EvaluationError(str(error), evaluator_version=version) from None
        return EvalResponse(
            scores=grade.scores, reasoning=grade.reasoning, summary=grade.summary, evaluator_version=version
        )

    async def _ask_until_answered(self, job: _GradingJob, question: Question) -> Grade:
        """Runscore retries a POST, but never posts a deferred job again, so a deferred job is retried here."""
        pauses = iter(_OWN_RETRY_PAUSES_SECS)
        while True:
            try:
                async with self._slots:
                    return await self._judge.ask_for_grade(question)
            except JudgeError as error:
                if error.retry_secs is None:
                    raise
                if not job.deferred:
                    raise RetryLater(str(error), error.retry_secs) from None
                if (pause := next(pauses, None)) is None:
                    raise JudgeError(f"{error}, again and again") from None
                await asyncio.sleep(min(max(pause, error.retry_secs), _LONGEST_PAUSE_SECS))
