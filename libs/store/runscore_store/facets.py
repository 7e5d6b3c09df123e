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
    SCORE_KEY = "score_key"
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


async def values(database: Database, kind: Facet) -> list[str]:
    async with database.snapshot() as session:
        found = await session.exec(
            select(FacetRow.value).where(FacetRow.kind == kind).order_by(col(FacetRow.value))
        )
        return list(found)
