"""The one runner of background work. It logs a failure, shows it if it lasts, and starts the work again."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing

from runscore_domain.errors import UnavailableError
from runscore_runtime.backends import Backends
from runscore_runtime.faults import Work
from runscore_runtime.waiting import pause
from runscore_store.records import faults as reports

Rounds = AsyncGenerator[float, None]
"""Work that says after each round how many seconds to rest. Yielding also says that the round went well."""

Loop = Callable[[Backends], Coroutine[None, None, None]]

_FIRST_RETRY_SECS = 0.5
_LONGEST_RETRY_SECS = 5


def loop(work: Work, *, is_essential: bool = False) -> Callable[[Callable[[Backends], Rounds]], Loop]:
    """`doctor` names `work` if it keeps failing. So does `/ready`, if the service is of no use without it."""

    def decorate(rounds: Callable[[Backends], Rounds]) -> Loop:
        async def run(backends: Backends) -> None:
            retry_secs = _FIRST_RETRY_SECS
            try:
                while True:
                    try:
                        async with aclosing(rounds(backends)) as running:
                            async for rest_secs in running:
                                backends.faults.clear(work)
                                retry_secs = _FIRST_RETRY_SECS
                                await pause(rest_secs)
                        return
                    except Exception as error:
                        backends.faults.note(work, error, is_essential=is_essential)
                        longest_secs = 1 if isinstance(error, UnavailableError) else _LONGEST_RETRY_SECS
                    await pause(backends.settings.scaled(min(retry_secs, longest_secs)))
                    retry_secs = min(2 * retry_secs, _LONGEST_RETRY_SECS)
            finally:
                backends.faults.clear(work)

        return run

    return decorate


@loop("the connection to Postgres")
async def share_faults(backends: Backends) -> Rounds:
    """Stores this process's lasting faults for the others to read, and logs what is wrong with the database."""
    await backends.database.check()
    shared = False
    while True:
        await backends.database.check_writable()
        backends.faults.note_or_clear("writing to Postgres", backends.database.full_disk)
        backends.faults.note_or_clear("publishing to NATS", backends.broker.refusal)
        faults = [fault for fault in backends.faults.lasting() if fault.work != "the connection to Postgres"]
        if faults or shared:
            await reports.replace_process_faults(backends.database, backends.faults.process, faults)
            shared = bool(faults)
        yield backends.settings.scaled(reports.EVERY_SECS)
