"""Serves a rubric as an evaluator, so that no transcript is paid for twice."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import openai

from runscore.evaluator import (
    EvalRequest,
    EvalResponse,
    EvaluationError,
    Evaluator,
    EvaluatorConfig,
    JobPending,
    RetryLater,
)
from runscore.judge import prompt
from runscore.judge.rubric import Rubric

_KEEP_SECS = 2 * 3600
_PROVIDER_TIMEOUT_SECS = 900
_OWN_RETRY_PAUSES_SECS = (1, 2, 4, 8, 16, 32, 60, 60, 60)
_LONGEST_PAUSE_SECS = 300


@dataclass
class _Job:
    result: asyncio.Task[EvalResponse] = field(init=False)
    deferred: bool = False


class Judge:
    """Its jobs live in memory, so run one copy."""

    def __init__(
        self,
        rubric: Rubric,
        model: str,
        base_url: str,
        api_key: str | None,
        *,
        defer_after_secs: float,
        concurrency: int,
    ) -> None:
        self._rubric = rubric
        self._model = model
        self._defer_after_secs = defer_after_secs
        self._slots = asyncio.Semaphore(concurrency)
        self._jobs: dict[str, _Job] = {}
        # The client insists on a key, which a local server does not.
        self._provider = openai.AsyncOpenAI(
            base_url=base_url, api_key=api_key or "none", max_retries=0, timeout=_PROVIDER_TIMEOUT_SECS
        )
        self.version = prompt.version(rubric, model)

    def as_evaluator(self, token: str | None) -> Evaluator:
        app = Evaluator(token, title="Runscore judge")
        app.evaluator(self._evaluate)
        app.job_lookup(self._look_up)
        app.config(lambda: EvaluatorConfig(inactivity_timeout_secs=1800))
        return app

    async def _evaluate(self, run: EvalRequest) -> EvalResponse | JobPending:
        if gap := await asyncio.to_thread(lambda: run.blind_spot):
            raise EvaluationError(f"not graded: {gap.cause}. {gap.cure}")
        key = run.idempotency_key or uuid.uuid4().hex
        if key not in self._jobs:
            job = self._jobs[key] = _Job()
            job.result = asyncio.create_task(self._grade(job, run))
            job.result.add_done_callback(lambda _: self._forget_in_time(key))
        job = self._jobs[key]
        await asyncio.wait([job.result], timeout=self._defer_after_secs)
        if job.result.done():
            return job.result.result()
        job.deferred = True
        return JobPending(job_id=key, next_poll_secs=2)

    def _forget_in_time(self, key: str) -> None:
        result = self._jobs[key].result
        if result.cancelled() or isinstance(result.exception(), RetryLater):
            del self._jobs[key]
        else:
            asyncio.get_running_loop().call_later(_KEEP_SECS, self._jobs.pop, key)

    async def _look_up(self, key: str) -> EvalResponse | JobPending:
        if key not in self._jobs:
            raise EvaluationError("the judge restarted and lost this job; re-evaluate the session")
        result = self._jobs[key].result
        return result.result() if result.done() else JobPending(job_id=key, next_poll_secs=2)

    async def _grade(self, job: _Job, run: EvalRequest) -> EvalResponse:
        text, is_shortened = await asyncio.to_thread(
            prompt.transcript, run, self._rubric.max_transcript_characters
        )
        del run
        result = prompt.read_reply(await self._ask_until_answered(job, text), self._rubric)
        result.evaluator_version = self.version
        result.summary = f"Graded by {self._model}" + (
            ", from a shortened transcript." if is_shortened else "."
        )
        return result

    async def _ask_until_answered(self, job: _Job, text: str) -> str:
        """Runscore retries a POST, but never posts a deferred job again; from then on, the retrying is done here."""
        pauses = iter(_OWN_RETRY_PAUSES_SECS)
        while True:
            try:
                async with self._slots:
                    return await self._ask(text)
            except RetryLater as busy:
                if not job.deferred:
                    raise
                if (pause := next(pauses, None)) is None:
                    raise EvaluationError(f"{busy}, again and again") from None
                await asyncio.sleep(min(max(pause, busy.seconds), _LONGEST_PAUSE_SECS))

    async def _ask(self, text: str) -> str:
        try:
            completion = await self._provider.chat.completions.create(
                model=self._model,
                messages=[
                    {"role": "system", "content": prompt.instructions(self._rubric)},
                    {"role": "user", "content": text},
                ],
                extra_body=self._rubric.request,
            )
            choice = completion.choices[0]
            content = choice.message.content
        except openai.APITimeoutError:
            raise EvaluationError(
                f"the model's provider did not answer within {_PROVIDER_TIMEOUT_SECS} s"
            ) from None
        except openai.APIConnectionError:
            raise RetryLater("the model's provider cannot be reached") from None
        except openai.APIStatusError as error:
            raise _refusal(error) from None
        except (openai.OpenAIError, AttributeError, TypeError, IndexError, ValueError):
            raise EvaluationError(
                "the provider's answer is not a chat completion; is its URL right?"
            ) from None
        if choice.finish_reason == "length":
            raise EvaluationError(
                "the model's reply was cut off; raise `max_tokens` under [request] in the rubric"
            )
        return content if isinstance(content, str) else ""


def _refusal(error: openai.APIStatusError) -> Exception:
    """The provider's own words are left out: they may quote the key or the transcript."""
    message = f"the model's provider answered HTTP {error.status_code}" + (
        f" ({str(error.code)[:60]})" if error.code else ""
    )
    if error.status_code < 500 and error.status_code not in (408, 429):
        return EvaluationError(message)
    seconds = 0
    with suppress(ValueError, OverflowError):
        seconds = max(0, round(float(error.response.headers.get("retry-after", 0))))
    return RetryLater(message, seconds)
