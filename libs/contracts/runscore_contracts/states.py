"""The closed sets of names that appear in the API and in the database."""

from enum import StrEnum


class JobStatus(StrEnum):
    """A job's next step. Each change is drawn in docs/reference/architecture.md."""

    PENDING = "pending"
    POLLING = "polling"


class EvaluationStatus(StrEnum):
    DONE = "done"
    ERROR = "error"
    TIMEOUT = "timeout"


class EvaluationState(StrEnum):
    """Where a session stands."""

    NO_EVALUATOR = "no_evaluator"
    OPEN = "open"
    QUEUED = "queued"
    EVALUATING = "evaluating"
    EVALUATED = "evaluated"
    STALE = "stale"
    # These three are for one evaluator. Over all evaluators, the first two count as `open` and the last as `queued`.
    FILTERED = "filtered"
    NOT_SAMPLED = "not_sampled"
    PAUSED = "paused"


class Trigger(StrEnum):
    AGENT_END = "agent_end"
    INACTIVITY = "inactivity"
    CATCH_UP = "catch_up"
    MANUAL = "manual"
    BACKFILL = "backfill"
    RECOVERY = "recovery"
    POSTED = "posted"


class Trouble(StrEnum):
    """What was wrong with a call."""

    DOWN = "down"
    TOKEN_REFUSED = "token_refused"
    RATE_LIMITED = "rate_limited"
    NO_QUOTA = "no_quota"
    JOB_FORGOTTEN = "job_forgotten"
    FAILING = "failing"

    @classmethod
    def from_status(cls, status: int) -> "Trouble":
        if status in (401, 403):
            return cls.TOKEN_REFUSED
        return cls.RATE_LIMITED if status == 429 else cls.DOWN if status in (502, 503, 504) else cls.FAILING


class BucketUnit(StrEnum):
    MINUTE = "minute"
    FIVE_MINUTES = "5m"
    QUARTER_HOUR = "15m"
    HOUR = "hour"
    SIX_HOURS = "6h"
    DAY = "day"
    WEEK = "week"


class Permission(StrEnum):
    EVENTS_ADD = "events:add"
    EVENTS_READ = "events:read"
    EVALUATIONS_READ = "evaluations:read"
    EVALUATIONS_ADD = "evaluations:add"
    EVALUATIONS_TRIGGER = "evaluations:trigger"
    EVALUATORS_WRITE = "evaluators:write"
    LABELS_READ = "labels:read"
    LABELS_ADD = "labels:add"
    LABELS_DELETE = "labels:delete"
    SESSIONS_DELETE = "sessions:delete"
    DASHBOARDS_READ = "dashboards:read"
    DASHBOARDS_WRITE = "dashboards:write"
    DASHBOARDS_DELETE = "dashboards:delete"
    KEYS_READ = "keys:read"
    KEYS_CREATE = "keys:create"
    KEYS_DISABLE = "keys:disable"
    KEYS_REGENERATE = "keys:regenerate"
    USERS_READ = "users:read"
    USERS_CREATE = "users:create"
    USERS_UPDATE = "users:update"
    USERS_DELETE = "users:delete"
    SETTINGS_WRITE = "settings:write"
    AUDIT_READ = "audit:read"
