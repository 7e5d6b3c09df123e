"""When a session with no job is due for one."""

from dataclasses import dataclass

from runscore_contracts.states import Trigger
from runscore_store.jobs.queueing import Candidate


@dataclass(frozen=True)
class Rules:
    """A time of None or 0 turns its rule off."""

    catch_up_secs: float | None = None
    inactivity_timeout_secs: float | None = None

    def trigger_for(self, session: Candidate) -> Trigger | None:
        if session.end_waiting:
            return Trigger.AGENT_END
        if not session.watched:
            return None
        if session.incomplete and self.catch_up_secs and session.idle_secs >= self.catch_up_secs:
            return Trigger.CATCH_UP
        if self.inactivity_timeout_secs and session.idle_secs >= self.inactivity_timeout_secs:
            return Trigger.INACTIVITY
        return None
