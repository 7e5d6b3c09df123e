"""The settings and connections that the services in one process share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from runscore_contracts.messages import Lane, Queue
from runscore_runtime.auth.keyring import Keyring
from runscore_runtime.faults import Faults
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.messaging.streams import ConsumerState
from runscore_runtime.settings import Settings
from runscore_store.database import Database
from runscore_store.evaluators import reads as evaluators
from runscore_store.jobs import queueing
from runscore_store.scope import ENVIRONMENTS_LANE, Scope


@dataclass(frozen=True)
class Backends:
    settings: Settings
    database: Database
    broker: Broker
    keyring: Keyring
    faults: Faults = field(default_factory=Faults)

    async def declare_streams(self, *, update: bool = False) -> dict[tuple[Lane, Queue], ConsumerState]:
        """A consumer that had to be made anew has lost its messages, so each of its jobs is due a reminder."""
        lanes = await evaluators.endpoints(self.database)
        found = await self.broker.declare(list(lanes), update=update)
        for (lane, queue), state in found.items():
            if state is ConsumerState.NEW:
                await queueing.make_all_overdue(self.database, lane, queue)
        return found

    def own_endpoint(self, scope: Scope) -> str | None:
        """The scope's evaluator, if this process's environment names it."""
        return self.settings.evaluator_endpoint if scope.lane == ENVIRONMENTS_LANE else None

    async def evaluator_is_set(self, scope: Scope) -> bool:
        return bool(self.own_endpoint(scope) or (await evaluators.status(self.database, scope.lane)).endpoint)


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Backends]:
    async with Database(settings.required("database_url")) as database, Broker(settings) as broker:
        yield Backends(settings, database, broker, Keyring(settings, database))


async def _from_request(request: Request) -> Backends:
    backends: Backends = request.app.state.backends
    return backends


UsesBackends = Annotated[Backends, Depends(_from_request)]
