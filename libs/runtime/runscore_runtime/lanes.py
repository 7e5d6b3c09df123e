"""Runs a piece of work for each evaluator, each with its own task and its own connections."""

import asyncio
from collections.abc import Awaitable, Callable

from runscore_contracts.messages import Lane
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.client import EvaluatorClient
from runscore_runtime.loops import Loop, Rounds, loop
from runscore_store.evaluators import reads
from runscore_store.scope import ENVIRONMENTS_LANE

LaneWork = Callable[[Backends, Lane, EvaluatorClient], Awaitable[None]]

_LOOK_EVERY_SECS = 2


def for_each_evaluator(work: LaneWork) -> Loop:
    async def run(backends: Backends) -> None:
        running: dict[tuple[Lane, str], asyncio.Task[None]] = {}

        async def serve(lane: Lane, endpoint: str) -> None:
            async with _client(backends, lane, endpoint) as evaluator:
                await work(backends, lane, evaluator)

        @loop("listing the evaluators", is_essential=True)
        async def follow(_: Backends) -> Rounds:
            while True:
                wanted = await _endpoints(backends)
                for key, task in list(running.items()):
                    if task.done():
                        del running[key]
                        if not task.cancelled():
                            task.result()
                    elif key not in wanted and not task.cancelling():
                        task.cancel()
                for key in wanted - running.keys():
                    running[key] = asyncio.create_task(serve(*key))
                yield _LOOK_EVERY_SECS

        try:
            await follow(backends)
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)

    return run


async def _endpoints(backends: Backends) -> set[tuple[Lane, str]]:
    """The environment's evaluator is called only at this process's own `EVALUATOR_ENDPOINT`."""
    stored = await reads.endpoints(backends.database)
    stored[ENVIRONMENTS_LANE] = backends.settings.evaluator_endpoint
    return {(lane, endpoint) for lane, endpoint in stored.items() if endpoint}


def _client(backends: Backends, lane: Lane, endpoint: str) -> EvaluatorClient:
    if lane == ENVIRONMENTS_LANE:
        return EvaluatorClient.from_settings(backends.settings)
    return EvaluatorClient(endpoint, None, backends.settings.request_timeout_secs)
