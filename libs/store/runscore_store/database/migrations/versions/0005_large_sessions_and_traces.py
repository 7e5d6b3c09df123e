"""A session's many agents, and a trace's many placed spans, get a row each. A session counts its traced calls."""

from alembic import op

revision = "0005"
down_revision = "0004"

_STATEMENTS = """
ALTER TABLE sessions ADD traced_calls integer;

CREATE TABLE session_agents (
    session_id text COLLATE "C" NOT NULL,
    org_id integer NOT NULL,
    agent_id text COLLATE "C" NOT NULL,
    event_count integer NOT NULL,
    parents text[] NOT NULL,
    ended_at timestamptz,
    end_number integer NOT NULL,
    has_parent boolean NOT NULL,
    PRIMARY KEY (session_id, org_id, agent_id),
    FOREIGN KEY (session_id, org_id) REFERENCES sessions (session_id, org_id) ON DELETE CASCADE
);
CREATE INDEX session_agents_by_parent ON session_agents USING gin (parents) WHERE NOT has_parent;
CREATE INDEX session_agents_by_end ON session_agents (session_id, org_id, ended_at) WHERE NOT has_parent;
CREATE INDEX session_agents_by_number ON session_agents (session_id, org_id, end_number) WHERE NOT has_parent;

ALTER TABLE traces ADD has_places boolean NOT NULL DEFAULT false;
CREATE TABLE places (
    trace_id uuid NOT NULL,
    org_id integer NOT NULL,
    span_id text COLLATE "C" NOT NULL,
    parent_id text COLLATE "C" NOT NULL,
    place text NOT NULL,
    PRIMARY KEY (trace_id, org_id, span_id),
    FOREIGN KEY (trace_id, org_id) REFERENCES traces (trace_id, org_id) ON DELETE CASCADE
);
CREATE INDEX places_by_parent ON places (parent_id, trace_id)
"""


def upgrade() -> None:
    for statement in _STATEMENTS.split(";"):
        op.execute(statement)
