"""Which evaluators there are, and how they were at their last check."""

from runscore_contracts.messages import Lane
from runscore_contracts.status import EvaluatorStatus
from runscore_store.database import Database


async def endpoints(database: Database) -> dict[Lane, str | None]:
    """Of every organisation. One that is off has None."""
    async with database.connection() as connection:
        rows = await connection.fetch("SELECT org_id, name, endpoint FROM evaluators")
    return {Lane(org_id, name): endpoint for org_id, name, endpoint in rows}


async def status(database: Database, lane: Lane) -> EvaluatorStatus:
    async with database.connection() as connection:
        row = await connection.fetchrow("SELECT * FROM evaluators WHERE org_id = $1 AND name = $2", *lane)
    return EvaluatorStatus(**row or {})
