"""Keeps the columns that an evaluation copies from its session in step. With them, filters need no join."""

from collections.abc import Collection
from operator import attrgetter

from runscore_contracts.dimensions import Source, dimension_names_from, trait_values, write_trait
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection

_AS_THEY_ARE = (*dimension_names_from(Source.SESSION), "started_at")
_TAGS = (
    f"(SELECT array_agg(one) FROM unnest(s.traits) AS one WHERE starts_with(one, '{write_trait('tag', '')}'))"
)

COLUMNS = ", ".join([*_AS_THEY_ARE, "tags"])
VALUES = ", ".join([*(f"s.{name}" for name in _AS_THEY_ARE), _TAGS])
"""These expressions read a session that the query names `s`."""

_RENEW = f"""
UPDATE evaluations e SET ({COLUMNS}) = ({VALUES})
FROM sessions s WHERE s.org_id = $1 AND s.session_id = ANY($2) AND (e.org_id, e.session_id) = ($1, s.session_id)
"""

_plain_values = attrgetter(*_AS_THEY_ARE)


def copied_column_values(facts: SessionFacts) -> object:
    """The copies need no refresh for as long as the returned value stays equal."""
    return _plain_values(facts), trait_values(facts.traits, "tag")


async def refresh_copied_columns(connection: Connection, org_id: int, session_ids: Collection[str]) -> None:
    if session_ids:
        await connection.execute(_RENEW, org_id, list(session_ids))
