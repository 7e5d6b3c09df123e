"""What is failing in this process's background work."""

import logging
import time
import uuid
from collections.abc import Collection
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


class _Failure(NamedTuple):
    since: float
    fault: Fault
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
        name, org_id = (work, 0) if isinstance(work, str) else work
        earlier = self._failing.get(work)
        if not is_expected and not (earlier and earlier.fault.cause == cause):
            log.error("%s failed, and will be tried again", name, exc_info=error)
        elif all(failing.fault.cause != cause for failing in self._failing.values()):
            log.warning("%s is waiting: %s", name, cause)
        fix = (error.fix if isinstance(error, UnavailableError) else "") or "See the service's log."
        fault = Fault(work=name, org_id=org_id, cause=cause, fix=fix, failing_for_secs=0)
        # An outage has its own check.
        stops_the_service = is_essential and not isinstance(error, UnavailableError)
        since = earlier.since if earlier else time.monotonic()
        self._failing[work] = _Failure(since, fault, stops_the_service)

    def note_or_clear(self, work: Work, error: Exception | None) -> None:
        if error:
            self.note(work, error)
        else:
            self.clear(work)

    def clear(self, work: Work) -> None:
        self._failing.pop(work, None)

    def clear_for_other_orgs(self, name: str, still_failing: Collection[int]) -> None:
        """Clears the work of that name for every organisation whose id is not given."""
        for work in list(self._failing):
            if isinstance(work, OrgsWork) and work.name == name and work.org_id not in still_failing:
                self.clear(work)

    def lasting(self, *, only_essential: bool = False) -> list[Fault]:
        now = time.monotonic()
        return [
            one.fault.model_copy(update={"failing_for_secs": now - one.since})
            for one in self._failing.values()
            if now - one.since >= self._settings.scaled(_LASTING_SECS)
            and (one.stops_the_service or not only_essential)
        ]
