"""The routes that need no key: `/health`, `/ready` and `/metrics`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from runscore_domain.errors import UnavailableError
from runscore_runtime.backends import Backends, UsesBackends


class ReadinessCheck(NamedTuple):
    name: str
    run: Callable[[Backends], Awaitable[None]]
    """Raises `UnavailableError` if the check fails."""
    goes_first: bool = False
    """The check runs before the database's, because its failure would be the cause of that one's."""


async def _essential_work_goes_on(backends: Backends) -> None:
    if faults := backends.faults.lasting(only_essential=True):
        # Anyone may ask, and an evaluator's name is its organisation's own.
        work = "the work for an evaluator" if faults[0].org_id else faults[0].work
        raise UnavailableError(f"{work} keeps failing ({faults[0].cause})", faults[0].fix)


BROKER = ReadinessCheck("broker", lambda backends: backends.broker.check())
WRITING = ReadinessCheck("database", lambda backends: backends.database.check_writable())
_DATABASE = ReadinessCheck("database", lambda backends: backends.database.check())
_WORK = ReadinessCheck("work", _essential_work_goes_on)


def probe_router(checks: Sequence[ReadinessCheck]) -> APIRouter:
    router = APIRouter(tags=["health"])
    in_order = sorted(dict.fromkeys([_DATABASE, *checks, _WORK]), key=lambda check: not check.goes_first)

    @router.get("/health")
    async def health() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @router.get("/ready")
    async def ready(backends: UsesBackends) -> dict[str, str]:
        """The service can do its work; otherwise 503, with `check` naming what fails and `fix` what to do."""
        for check in in_order:
            try:
                await check.run(backends)
            except UnavailableError as error:
                answer = UnavailableError(f"{check.name}: {error}", check=check.name)
                answer.fields["fix"] = error.fix
                raise answer from error
        return {"status": "ok"}

    @router.get("/metrics", include_in_schema=False)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
