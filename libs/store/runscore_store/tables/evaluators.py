"""Evaluators: their settings, what has been learnt of them, and the failures that wait for them to be well."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, CheckConstraint, Double, Index, Text
from sqlmodel import Field, SQLModel

from runscore_contracts.evaluators import EvaluatorKind
from runscore_contracts.messages import Lane
from runscore_store.database.scope import ENV_EVALUATOR_LANE
from runscore_store.tables import columns
from runscore_store.tables.columns import Name, field_with_default, identity_field, now_field, org_id_field

_Json = JSON(none_as_null=True)


class EvaluatorRow(SQLModel, table=True):
    __tablename__ = "evaluators"
    __table_args__ = (CheckConstraint("(kind = 'judge') = (judge IS NOT NULL)", name="evaluators_rubric"),)

    org_id: int = org_id_field(primary_key=True)
    name: str = Field(sa_type=Name, primary_key=True)
    created_at: datetime = now_field()
    kind: str = field_with_default("'http'", sa_type=Text)
    enabled: bool = field_with_default("true")
    # The evaluator scores the events that arrive between these two times. Null is no bound. Until a scheduler has
    # first run, `default` is not enabled and has no `off_since` either, so the ends that wait for it count as queued.
    on_since: datetime | None
    off_since: datetime | None

    endpoint: str | None = Field(sa_type=Text)
    sealed_token: bytes | None
    # The name that the evaluator had when its token was sealed, if an upgrade has renamed it since.
    token_sealed_as: str | None = Field(sa_type=Name)
    judge: dict[str, Any] | None = Field(sa_type=_Json)
    transcript: str = field_with_default("'full'", sa_type=Text)
    # Goes up when one of the four above changes. A dispatcher that has an older one claims nothing.
    revision: int = field_with_default("0")
    filters: dict[str, list[str]] = field_with_default("'{}'::json", sa_type=_Json)
    sample_rate: float = field_with_default("1", sa_type=Double)
    settle_secs: float = field_with_default("0", sa_type=Double)

    # `runscore_domain.admission.Budget`.
    paused: bool = field_with_default("false")
    max_concurrency: int | None
    max_per_minute: int | None
    next_call_at: datetime | None
    slowed_at: datetime | None
    slowed_rate: float | None = Field(sa_type=Double)

    # The scheduler's check of `/config` and `/health` fills these columns.
    inactivity_timeout_secs: float | None = Field(sa_type=Double)
    default_poll_interval_secs: float | None = Field(sa_type=Double)
    declared_scores: dict[str, Any] | None = Field(sa_type=_Json)
    checked_at: datetime | None
    health_error: str | None = Field(sa_type=Text)
    config_error: str | None = Field(sa_type=Text)

    # The dispatchers fill these columns, which `runscore_domain.health.HealthSigns` describes.
    served_at: datetime | None
    last_good_at: datetime | None
    last_bad_at: datetime | None
    trouble: str | None = Field(sa_type=Text)
    cause: str | None = Field(sa_type=Text)
    bad_share: float = field_with_default("0", sa_type=Double)
    # Why the service that last tried to decrypt the token could not.
    token_error: str | None = Field(sa_type=Text)

    # When a failure is next tried as a probe, and the pause before that one.
    probe_at: datetime | None
    probe_secs: float | None = Field(sa_type=Double)

    @classmethod
    def blank(cls, lane: Lane, kind: EvaluatorKind) -> "EvaluatorRow":
        """Returns an evaluator with the default settings, which is not stored."""
        fields: dict[str, Any] = {"filters": {}, "sample_rate": 1, "transcript": "full"}
        return cls(org_id=lane.org_id, name=lane.evaluator, kind=kind, enabled=True, **fields)

    @property
    def lane(self) -> Lane:
        return Lane(self.org_id, self.name)

    @property
    def is_configured_by_env(self) -> bool:
        return self.lane == ENV_EVALUATOR_LANE

    @property
    def is_judge(self) -> bool:
        return self.kind == EvaluatorKind.JUDGE

    @property
    def is_external(self) -> bool:
        """An external evaluator is off from the moment that it is made, so nothing schedules or calls it."""
        return self.kind == EvaluatorKind.EXTERNAL

    @property
    def takes_folded_transcripts(self) -> bool:
        """A judge reads only the conversation, which folding does not change."""
        return self.transcript == "folded" or self.is_judge


class RecoveryRow(SQLModel, table=True):
    """A failure that was the evaluator's trouble and not the session's, and is tried again when that is over."""

    __tablename__ = "recoveries"
    __table_args__ = (columns.cascading_session_key(), Index("recoveries_in_turn", "evaluator", "tried_at"))

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    evaluator: str = Field(sa_type=Name, primary_key=True)
    evaluation_id: UUID
    # How often this session has been recovered before for this evaluator.
    recoveries: int
    failed_at: datetime = now_field()
    tried_at: datetime = now_field()
    # This is the failed job's `ignores_sample`, which the job that recovers it inherits.
    ignores_sample: bool = field_with_default("false")


class TrialCallRow(SQLModel, table=True):
    """What one call of a judge's trial used. It is kept for estimates and totals of cost, and names no session."""

    __tablename__ = "trial_calls"

    position: int = identity_field(primary_key=True)
    org_id: int = org_id_field()
    # The evaluator is null while the judge that was tried has not been saved.
    evaluator: str | None = Field(sa_type=Name)
    model: str = Field(sa_type=Name)
    evaluator_version: str = Field(sa_type=Name)
    prompt_bytes: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(sa_type=Double)
    made_at: datetime = now_field()
