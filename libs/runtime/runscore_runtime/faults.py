"""What is failing in this process's background work."""

import logging
import time
import uuid
from typing import NamedTuple

from runscore_contracts.status import Fault
from runscore_domain.errors import RunscoreError, UnavailableError
from runscore_runtime.settings import Settings

log = logging.getLogger(__name__)

_LASTING_SECS = 10


class OrgsWork(NamedTuple):
    """Work that no other organisation is told of."""

    name: str
    org_id: int


Work = str | OrgsWork


def _as_orgs_work(work: Work) -> OrgsWork:
    return OrgsWork(work, 0) if isinstance(work, str) else work


class _Failure(NamedTuple):
    since: float
    cause: str
    fix: str
    stops_the_service: bool


class Faults:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.process = uuid.uuid4()
        self._failing: dict[Work, _Failure] = {}

    def note(self, work: Work, error: Exception, *, is_essential: bool = False) -> None:
        """Logs a cause when it is new, so that one outage is one line."""
        is_expected = isinstance(error, RunscoreError)
        # Any other exception's text may quote a row or a request.
        cause = str(error) if is_expected else type(error).__name__
        earlier = self._failing.get(work)
        if not is_expected and not (earlier and earlier.cause == cause):
            log.error("%s failed, and will be tried again", _as_orgs_work(work).name, exc_info=error)
        elif all(failing.cause != cause for failing in self._failing.values()):
            log.warning("%s is waiting: %s", _as_orgs_work(work).name, cause)
        fix = error.fix if isinstance(error, UnavailableError) else ""
        self._failing[work] = _Failure(
            since=earlier.since if earlier else time.monotonic(),
            cause=cause,
            fix=fix or "See the service's log.",
            # An outage has its own check.
            stops_the_service=is_essential and not isinstance(error, UnavailableError),
        )

    def clear(self, work: Work) -> None:
        self._failing.pop(work, None)

    def lasting(self, *, only_essential: bool = False) -> list[Fault]:
        now = time.monotonic()
        return [
            Fault(
                work=_as_orgs_work(work).name,
                org_id=_as_orgs_work(work).org_id,
                cause=one.cause,
                fix=one.fix,
                failing_for_secs=now - one.since,
            )
            for work, one in self._failing.items()
            if now - one.since >= self._settings.scaled(_LASTING_SECS)
            and (one.stops_the_service or not only_essential)
        ]
