"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

NAME = sa.Text(collation="C")
TIME = sa.DateTime(timezone=True)

MARK_STALE_DAYS = """
CREATE FUNCTION mark_stale_days() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stale_days (time_field, day)
    SELECT DISTINCT time_field, date_trunc('day', moment, 'UTC') FROM (VALUES
        ('completed_at', OLD.completed_at), ('started_at', OLD.started_at),
        ('completed_at', NEW.completed_at), ('started_at', NEW.started_at)
    ) AS touched (time_field, moment) WHERE moment IS NOT NULL;
    RETURN NULL;
END $$
"""


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("dashboard_id", sa.Uuid(), nullable=False),
        sa.Column("dashboard_name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("clear_checks", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("started_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("digest", sa.LargeBinary()),
        sa.Column("permissions", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("created_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("revoked_at", TIME),
        sa.Column("expires_at", TIME),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "backfills",
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'running'"), nullable=False),
        sa.Column("filters", sa.JSON(), nullable=False),
        sa.Column("total", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("started", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("created_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.CheckConstraint("status IN ('running', 'done', 'cancelled')", name="backfills_status"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dashboards",
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text()),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("created_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("updated_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "evaluator",
        sa.Column("id", sa.Boolean(), server_default=sa.text("true"), nullable=False),
        sa.Column("endpoint", sa.Text()),
        sa.Column("inactivity_timeout_secs", sa.Double()),
        sa.Column("default_poll_interval_secs", sa.Double()),
        sa.Column("checked_at", TIME),
        sa.Column("health_error", sa.Text()),
        sa.Column("config_error", sa.Text()),
        sa.Column("alerts_checked_at", TIME),
        sa.CheckConstraint("id", name="evaluator_one_row"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("ts", TIME, nullable=False),
        sa.Column("fingerprint", sa.Uuid(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.Integer()),
        sa.Column("output_tokens", sa.Integer()),
        sa.Column("stated_window", sa.Integer()),
        sa.Column("is_error", sa.Boolean(), nullable=False),
        sa.Column("session_id", NAME, nullable=False),
        sa.Column("agent_id", NAME, nullable=False),
        sa.Column("event_type", NAME, nullable=False),
        sa.Column("environment", NAME, nullable=False),
        sa.Column("error_type", NAME),
        sa.Column("model", NAME),
        sa.Column("tool_name", NAME),
        sa.Column("hook_name", NAME),
        sa.Column("trigger_event", NAME),
        sa.Column("call_id", NAME),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("events_by_agent_id", "events", ["agent_id", "ts", "id"])
    op.create_index("events_by_environment", "events", ["environment", "ts", "id"])
    op.create_index("events_by_event_type", "events", ["event_type", "ts", "id"])
    op.create_index("events_by_time", "events", ["ts", "id"])
    op.create_index(
        "events_error_types",
        "events",
        ["error_type", "ts", "id"],
        postgresql_where=sa.text("error_type IS NOT NULL"),
    )
    op.create_index("events_errors", "events", ["ts", "id"], postgresql_where=sa.text("is_error"))
    op.create_index("events_identity", "events", ["session_id", "ts", "fingerprint"], unique=True)
    op.create_index(
        "events_tool_results",
        "events",
        ["session_id"],
        postgresql_include=["tool_name", "is_error"],
        postgresql_where=sa.text("event_type = 'tool_result'"),
    )
    op.create_table(
        "facets",
        sa.Column("kind", NAME, nullable=False),
        sa.Column("digest", sa.Uuid(), nullable=False),
        sa.Column("value", NAME, nullable=False),
        sa.PrimaryKeyConstraint("kind", "digest"),
    )
    op.create_table(
        "sessions",
        sa.Column("session_id", NAME, nullable=False),
        sa.Column("agent_id", NAME, server_default=sa.text("''"), nullable=False),
        sa.Column("environment", NAME, server_default=sa.text("''"), nullable=False),
        sa.Column("release", NAME),
        sa.Column("origin", JSONB),
        sa.Column("agents", JSONB, server_default=sa.text("'{}'::jsonb"), nullable=False),
        sa.Column("started_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("ended_at", TIME),
        sa.Column("last_event_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("event_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("error_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("payload_bytes", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("arrived_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("seen_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("earliest_unseen_at", TIME),
        sa.Column("end_waiting", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("watched", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("traceparent", sa.Text()),
        sa.CheckConstraint("seen_count BETWEEN 0 AND event_count", name="sessions_seen_count"),
        sa.PrimaryKeyConstraint("session_id"),
    )
    op.create_index("sessions_by_agent_id", "sessions", ["agent_id", "started_at", "session_id"])
    op.create_index("sessions_by_environment", "sessions", ["environment", "started_at", "session_id"])
    op.create_index("sessions_by_release", "sessions", ["release", "started_at", "session_id"])
    op.create_index("sessions_by_start", "sessions", ["started_at", "session_id"])
    op.create_index(
        "sessions_end_waiting", "sessions", ["arrived_at"], postgresql_where=sa.text("end_waiting")
    )
    op.create_index(
        "sessions_incomplete",
        "sessions",
        ["arrived_at"],
        postgresql_where=sa.text("watched AND earliest_unseen_at <= ended_at"),
    )
    op.create_index(
        "sessions_stale",
        "sessions",
        ["started_at", "session_id"],
        postgresql_where=sa.text("seen_count > 0 AND seen_count < event_count"),
    )
    op.create_index(
        "sessions_unscored",
        "sessions",
        ["started_at", "session_id"],
        postgresql_where=sa.text("seen_count = 0"),
    )
    op.create_index("sessions_watched", "sessions", ["arrived_at"], postgresql_where=sa.text("watched"))
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("key_digest", sa.LargeBinary(), nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_sign_ins_expires_at", "sign_ins", ["expires_at"])
    op.create_table(
        "stale_days",
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("time_field", NAME, nullable=False),
        sa.Column("day", TIME, nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_table(
        "tallies",
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("ts", TIME, nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("bin", sa.Double()),
        sa.Column("low", sa.Double()),
        sa.Column("high", sa.Double()),
        sa.Column("by_hour", sa.Boolean(), nullable=False),
        sa.Column("is_latest", sa.Boolean(), nullable=False),
        sa.Column("time_field", NAME, nullable=False),
        sa.Column("environment", NAME, nullable=False),
        sa.Column("status", sa.Text()),
        sa.Column("key", NAME),
        sa.Column("total", sa.Numeric()),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("tallies_by_time", "tallies", ["time_field", "by_hour", "ts"])
    op.create_table(
        "webhooks",
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("destination", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("next_attempt_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("created_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_table(
        "backfill_items",
        sa.Column("backfill_id", sa.Uuid(), nullable=False),
        sa.Column("session_id", NAME, nullable=False),
        sa.ForeignKeyConstraint(
            ["backfill_id"],
            ["backfills.id"],
        ),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.session_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("backfill_id", "session_id"),
    )
    op.create_index("ix_backfill_items_session_id", "backfill_items", ["session_id"])
    op.create_table(
        "evaluations",
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("evaluation_id", sa.Uuid(), nullable=False),
        sa.Column("session_id", NAME, nullable=False),
        sa.Column("agent_id", NAME, nullable=False),
        sa.Column("environment", NAME, nullable=False),
        sa.Column("release", NAME),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("is_latest", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("scores", sa.JSON()),
        sa.Column("reasoning", sa.JSON()),
        sa.Column("summary", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("evaluator_version", NAME),
        sa.Column("attempt_count", sa.Integer(), nullable=False),
        sa.Column("event_count", sa.Integer(), nullable=False),
        sa.Column("duration_ms", sa.BigInteger(), nullable=False),
        sa.Column("completed_at", TIME, nullable=False),
        sa.Column("backfill_id", sa.Uuid()),
        sa.CheckConstraint("(status = 'done') = (error IS NULL)", name="evaluations_error"),
        sa.CheckConstraint("status IN ('done', 'error', 'timeout')", name="evaluations_status"),
        sa.CheckConstraint("attempt_count >= 1", name="evaluations_attempt_count"),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.session_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("position"),
        sa.UniqueConstraint("evaluation_id"),
    )
    op.create_index("evaluations_by_agent_id", "evaluations", ["agent_id", "completed_at", "position"])
    op.create_index("evaluations_by_completion", "evaluations", ["completed_at", "position"])
    op.create_index("evaluations_by_environment", "evaluations", ["environment", "completed_at", "position"])
    op.create_index(
        "evaluations_by_evaluator_version", "evaluations", ["evaluator_version", "completed_at", "position"]
    )
    op.create_index("evaluations_by_release", "evaluations", ["release", "completed_at", "position"])
    op.create_index(
        "evaluations_failed",
        "evaluations",
        ["completed_at", "position"],
        postgresql_where=sa.text("status <> 'done'"),
    )
    op.create_index(
        "evaluations_failed_backfills",
        "evaluations",
        ["backfill_id"],
        postgresql_where=sa.text("status <> 'done'"),
    )
    op.create_index(
        "evaluations_latest",
        "evaluations",
        ["session_id"],
        unique=True,
        postgresql_where=sa.text("is_latest"),
    )
    op.create_index("ix_evaluations_session_id", "evaluations", ["session_id"])
    op.create_index("ix_evaluations_started_at", "evaluations", ["started_at"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Uuid(), server_default=sa.text("gen_random_uuid()"), nullable=False),
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("session_id", NAME, nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'pending'"), nullable=False),
        sa.Column("fence", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("lease_until", TIME),
        sa.Column("next_attempt_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.Column("attempt_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("attempted_at", TIME),
        sa.Column("event_count", sa.Integer()),
        sa.Column("failures_in_a_row", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("last_error", sa.Text()),
        sa.Column("remote_id", sa.Text()),
        sa.Column("poll_deadline", TIME),
        sa.Column("overdue_at", TIME, nullable=False),
        sa.Column("reminders", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("traceparent", sa.Text()),
        sa.Column("backfill_id", sa.Uuid()),
        sa.Column("created_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.CheckConstraint(
            "(status = 'polling') = (remote_id IS NOT NULL) AND (status = 'polling') = (poll_deadline IS NOT NULL)",
            name="jobs_polling_fields",
        ),
        sa.CheckConstraint("status IN ('pending', 'polling')", name="jobs_status"),
        sa.CheckConstraint(
            "(attempt_count > 0) = (event_count IS NOT NULL) AND (attempt_count > 0) = (attempted_at IS NOT NULL)",
            name="jobs_attempt_fields",
        ),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.session_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("position"),
        sa.UniqueConstraint("session_id"),
    )
    op.create_index("ix_jobs_overdue_at", "jobs", ["overdue_at"])
    op.create_index(
        "jobs_of_backfills", "jobs", ["backfill_id"], postgresql_where=sa.text("backfill_id IS NOT NULL")
    )
    op.create_table(
        "traces",
        sa.Column("trace_id", sa.Uuid(), nullable=False),
        sa.Column("session_id", NAME),
        sa.Column("placed", sa.Text(), server_default=sa.text("'{}'"), nullable=False),
        sa.Column("rooted", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("waiting", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("arrived_at", TIME, server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.session_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_id"),
    )
    op.create_index("ix_traces_session_id", "traces", ["session_id"])
    op.create_index("traces_waiting", "traces", ["arrived_at"], postgresql_where=sa.text("waiting"))
    op.create_table(
        "scores",
        sa.Column("evaluation", sa.BigInteger(), nullable=False),
        sa.Column("ordinal", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("bin", sa.Double(), nullable=False),
        sa.Column("key", NAME, nullable=False),
        sa.ForeignKeyConstraint(["evaluation"], ["evaluations.position"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("evaluation", "ordinal"),
    )
    op.create_index("ix_scores_value", "scores", ["value"])
    op.create_table(
        "spans",
        sa.Column("trace_id", sa.Uuid(), nullable=False),
        sa.Column("span_id", NAME, nullable=False),
        sa.Column("span", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["trace_id"], ["traces.trace_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trace_id", "span_id"),
    )
    op.execute(
        "INSERT INTO api_keys (id, name, permissions)"
        " VALUES ('00000000-0000-4000-8000-000000000001', 'admin', '{}')"
    )
    op.execute(MARK_STALE_DAYS)
    op.execute(
        "CREATE TRIGGER mark_stale_days AFTER INSERT OR UPDATE OR DELETE ON evaluations"
        " FOR EACH ROW EXECUTE FUNCTION mark_stale_days()"
    )
