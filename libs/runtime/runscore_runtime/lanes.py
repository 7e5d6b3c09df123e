"""Runs a piece of work for each evaluator, each with its own task and its own connections."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from runscore_contracts.messages import Lane
from runscore_domain.errors import UnavailableError
from runscore_runtime import env_evaluator
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.targets import Target, open_target
from runscore_runtime.faults import OrgsWork
from runscore_runtime.loops import Loop, Rounds, loop
from runscore_store.records.evaluators import calls, reads
from runscore_store.tables.evaluators import EvaluatorRow

LaneWork = Callable[[Backends, EvaluatorRow, Target], Awaitable[None]]

_LOOK_EVERY_SECS = 2

# An evaluator's lane, creation time and revision. The time tells it from a deleted evaluator of the same name.
_Key = tuple[Lane, object, int]


def name_lane_work(lane: Lane, doing: str) -> OrgsWork:
    return OrgsWork(f"{doing} the evaluator {lane.evaluator}", lane.org_id)


async def _read_token(backends: Backends, evaluator: EvaluatorRow) -> str | None:
    """Returns the evaluator's token. If it cannot be decrypted, the cause is stored for the verdict to give."""
    store_error = partial(calls.store_token_error, backends.database, evaluator.lane, evaluator.revision)
    try:
        token = env_evaluator.token_for(backends.settings, evaluator)
    except UnavailableError as error:
        await store_error(str(error))
        raise
    await store_error(None)
    return token


def _loop_for_evaluator(evaluator: EvaluatorRow, work: LaneWork) -> Loop:
    @loop(name_lane_work(evaluator.lane, "working for"))
    async def serve(backends: Backends) -> Rounds:
        token = await _read_token(backends, evaluator)
        async with open_target(backends.settings, backends.database, evaluator, token) as target:
            yield 0
            await work(backends, evaluator, target)

    return serve


def for_each_evaluator(work: LaneWork) -> Loop:
    """The work starts afresh when an evaluator's URL, token or judge changes."""

    async def run(backends: Backends) -> None:
        running: dict[_Key, asyncio.Task[None]] = {}

        @loop("listing the evaluators", is_essential=True)
        async def follow(_: Backends) -> Rounds:
            while True:
                wanted = await _load_callable_evaluators(backends)
                for key, task in list(running.items()):
                    if key not in wanted and task.done():
                        del running[key]
                    elif key not in wanted and not task.cancelling():
                        task.cancel()
                for key in wanted.keys() - running.keys():
                    running[key] = asyncio.create_task(_loop_for_evaluator(wanted[key], work)(backends))
                yield backends.settings.scaled(_LOOK_EVERY_SECS)

        try:
            await follow(backends)
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)

    return run


async def _load_callable_evaluators(backends: Backends) -> dict[_Key, EvaluatorRow]:
    rows = await reads.list_evaluators(backends.database, None)
    for row in rows:
        env_evaluator.use_own_endpoint(backends.settings, row)
    return {(row.lane, row.created_at, row.revision): row for row in rows if row.enabled}
