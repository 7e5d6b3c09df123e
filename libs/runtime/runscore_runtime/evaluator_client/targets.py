"""What a transcript is sent to: the user's own service, or a judge's model."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from runscore.judge.asking import Judge, Question
from runscore.judge.errors import JudgeError
from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.evaluators import EvaluatorKind
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.orgs import Price
from runscore_contracts.rubrics import Rubric
from runscore_contracts.states import EvaluationStatus, Trouble
from runscore_domain.errors import NoReplyError, StoreUnavailableError
from runscore_domain.next_step import Outcome, Result, Transient, failure
from runscore_domain.pricing import judges_usage_with_cost
from runscore_domain.storable_json import to_storable
from runscore_runtime.evaluator_client.client import EvaluatorClient
from runscore_runtime.evaluator_client.replies import classify
from runscore_runtime.settings import Settings
from runscore_store.database.connections import Database
from runscore_store.records.orgs.reads import load_org_prices
from runscore_store.tables.evaluators import EvaluatorRow

# A model cannot defer, and a reasoning one may think for minutes.
_LEAST_JUDGES_TIMEOUT_SECS = 180


@dataclass(frozen=True)
class HttpTarget:
    client: EvaluatorClient
    timeout_secs: float

    async def evaluate(self, transcript: bytes, idempotency_key: str) -> Outcome:
        try:
            return classify(await self.client.evaluate(transcript, idempotency_key), None)
        except NoReplyError as error:
            return Transient(str(error), trouble=Trouble.DOWN)

    async def poll(self, remote_id: str) -> Outcome:
        try:
            return classify(await self.client.get(f"/evaluate/{remote_id}"), remote_id)
        except NoReplyError as error:
            return Transient(str(error), trouble=Trouble.DOWN)


@dataclass(frozen=True)
class JudgeTarget:
    judge: Judge
    timeout_secs: float
    provider_url: str
    load_org_prices: Callable[[], Awaitable[Mapping[str, Price]]]

    def question(self, transcript: bytes) -> Question:
        return self.judge.build_question(EvalRequest.model_validate(parse_payload(transcript.decode())))

    async def evaluate(self, transcript: bytes, _: str) -> Outcome:
        version = self.judge.version
        try:
            question = await asyncio.to_thread(self.question, transcript)
        except JudgeError as error:
            return failure(str(error), version=version)
        try:
            grade = await self.judge.ask_for_grade(question)
        except JudgeError as error:
            if error.retry_secs is not None:
                return Transient(str(error), error.retry_secs, error.trouble, version)
            return failure(str(error), error.trouble, version, await self._with_cost(error.usage))
        reasoning = {name: why.encode(errors="replace").decode() for name, why in grade.reasoning.items()}
        return Result(
            EvaluationStatus.DONE,
            scores=grade.scores,
            reasoning={name: to_storable(why) for name, why in reasoning.items()},
            summary=grade.summary,
            evaluator_version=version,
            usage=await self._with_cost(grade.usage),
        )

    async def _with_cost(self, usage: Usage | None) -> Usage | None:
        if usage is None:
            return None
        try:
            prices = await self.load_org_prices()
        except StoreUnavailableError:
            # The grade has been paid for, and is kept until Postgres is back.
            return usage
        # The first look-up loads the public prices.
        return await asyncio.to_thread(judges_usage_with_cost, usage, self.provider_url, prices)


Target = HttpTarget | JudgeTarget


@asynccontextmanager
async def open_target(
    settings: Settings, database: Database, evaluator: EvaluatorRow, token: str | None
) -> AsyncIterator[Target]:
    assert evaluator.endpoint
    seconds = settings.request_timeout_secs
    if evaluator.kind == EvaluatorKind.HTTP:
        async with EvaluatorClient(evaluator.endpoint, token, seconds) as client:
            yield HttpTarget(client, seconds)
        return
    rubric, seconds = Rubric.model_validate(evaluator.judge), max(seconds, _LEAST_JUDGES_TIMEOUT_SECS)
    judge = Judge(rubric, rubric.model or "", evaluator.endpoint, token, seconds)
    try:
        yield JudgeTarget(
            judge, seconds, evaluator.endpoint, partial(load_org_prices, database, evaluator.org_id)
        )
    finally:
        await judge.close()
