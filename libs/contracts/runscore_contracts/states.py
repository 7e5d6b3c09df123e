"""The closed sets of names that appear in the API and in the database."""

from enum import StrEnum


class JobStatus(StrEnum):
    """A job's next step. Each change is drawn in docs/architecture.md."""

    PENDING = "pending"
    POLLING = "polling"


class EvaluationStatus(StrEnum):
    DONE = "done"
    ERROR = "error"
    TIMEOUT = "timeout"


class Trigger(StrEnum):
    AGENT_END = "agent_end"
    INACTIVITY = "inactivity"
    CATCH_UP = "catch_up"
    MANUAL = "manual"
    BACKFILL = "backfill"


class Permission(StrEnum):
    EVENTS_ADD = "events:add"
    EVENTS_READ = "events:read"
    EVALUATIONS_READ = "evaluations:read"
    EVALUATIONS_TRIGGER = "evaluations:trigger"
