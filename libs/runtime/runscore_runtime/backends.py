"""The settings and connections that the services in one process share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from runscore_runtime.auth.keyring import Keyring
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.settings import Settings
from runscore_store.database import Database
from runscore_store.evaluators import writes as evaluator_status
from runscore_store.jobs import queueing


@dataclass(frozen=True)
class Backends:
    settings: Settings
    database: Database
    broker: Broker
    keyring: Keyring

    async def declare_streams(self, *, update: bool = False) -> None:
        """A stream that had to be made anew has lost its messages, so every job is published again."""
        if await self.broker.declare(update=update):
            await queueing.make_all_overdue(self.database)

    async def evaluator_is_set(self) -> bool:
        return bool(self.settings.evaluator_endpoint or (await evaluator_status.read(self.database)).endpoint)


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Backends]:
    async with Database(settings.required("database_url")) as database, Broker(settings) as broker:
        yield Backends(settings, database, broker, Keyring(settings, database))


async def _from_request(request: Request) -> Backends:
    backends: Backends = request.app.state.backends
    return backends


UsesBackends = Annotated[Backends, Depends(_from_request)]
