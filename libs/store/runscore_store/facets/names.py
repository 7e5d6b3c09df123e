"""The names in use, noted as they are written so that listing them never scans the events."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum

from sqlmodel import col, select

from runscore_store.database import Connection, Database
from runscore_store.tables import FacetRow


class Facet(StrEnum):
    ENVIRONMENT = "environment"
    AGENT_ID = "agent_id"
    EVENT_TYPE = "event_type"
    MODEL = "model"
    TOOL_NAME = "tool_name"
    HOOK_NAME = "hook_name"
    ERROR_TYPE = "error_type"
    TRIGGER_EVENT = "trigger_event"
    RELEASE = "release"
    # Unlike AGENT_ID, it leaves out those that are only ever sub-agents.
    SESSION_AGENT = "session_agent"
    SCORE_KEY = "score_key"
    # A key that has had a value outside 0..1, so that none of its values is graded on that scale.
    UNBOUNDED_SCORE_KEY = "unbounded_score_key"
    EVALUATOR_VERSION = "evaluator_version"


_NOTE = """
INSERT INTO facets (kind, digest, value)
SELECT * FROM unnest($1::text[], $2::uuid[], $3::text[]) ORDER BY 2, 1
ON CONFLICT DO NOTHING
"""


async def note(connection: Connection, names: Iterable[tuple[Facet, str | None]]) -> None:
    rows = [
        (kind, hashlib.blake2b(value.encode(), digest_size=16).hexdigest(), value)
        for kind, value in set(names)
        if value is not None
    ]
    if rows:
        await connection.execute(_NOTE, *zip(*rows, strict=True))


async def values(database: Database, kind: Facet, limit: int | None = None) -> list[str]:
    async with database.snapshot() as session:
        found = await session.exec(
            select(FacetRow.value).where(FacetRow.kind == kind).order_by(col(FacetRow.value)).limit(limit)
        )
        return list(found)
