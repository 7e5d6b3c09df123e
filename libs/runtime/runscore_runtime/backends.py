"""The settings and connections that the services in one process share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from runscore_contracts.messages import Lane, Queue
from runscore_runtime import env_evaluator
from runscore_runtime.auth.keyring import Keyring
from runscore_runtime.faults import Faults
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.messaging.streams import ConsumerState
from runscore_runtime.settings import Settings
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.evaluators import reads as evaluators
from runscore_store.records.jobs import queueing
from runscore_store.tables.evaluators import EvaluatorRow


@dataclass(frozen=True)
class Backends:
    settings: Settings
    database: Database
    broker: Broker
    keyring: Keyring
    faults: Faults

    async def declare_streams(self, *, update: bool = False) -> dict[tuple[Lane, Queue], ConsumerState]:
        """Makes the missing streams and consumers. A new consumer has no messages, so its jobs become overdue."""
        rows = await evaluators.list_evaluators(self.database, None)
        lanes = [row.lane for row in rows if not row.is_external]
        found = await self.broker.declare(lanes, update=update)
        for (lane, queue), state in found.items():
            if state is ConsumerState.NEW:
                await queueing.make_all_overdue(self.database, lane, queue)
        return found

    async def evaluators(self, scope: Scope) -> list[EvaluatorRow]:
        """A process that has `EVALUATOR_ENDPOINT` takes `default` for enabled before a scheduler has stored that."""
        rows = await evaluators.list_evaluators(self.database, scope)
        for row in rows:
            if not row.enabled:
                env_evaluator.use_own_endpoint(self.settings, row)
        return rows


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Backends]:
    async with Database(settings.required("database_url")) as database, Broker(settings) as broker:
        yield Backends(settings, database, broker, Keyring(settings, database), Faults(settings))


async def _from_request(request: Request) -> Backends:
    backends: Backends = request.app.state.backends
    return backends


UsesBackends = Annotated[Backends, Depends(_from_request)]
