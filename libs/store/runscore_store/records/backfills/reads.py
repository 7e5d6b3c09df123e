"""How far backfills have come."""

import json
from itertools import groupby
from typing import Any
from uuid import UUID

from runscore_contracts.backfills import Backfill, BackfillPart
from runscore_domain.errors import NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope

_READ = """
SELECT b.*, p.*, e.paused AS evaluator_is_paused, e.enabled IS NOT TRUE AS evaluator_is_off FROM (
    SELECT id, org_id, status, filters::text, created_at FROM backfills
    WHERE org_id = $1 AND ($2::uuid IS NULL OR id = $2) ORDER BY status <> 'running', created_at DESC LIMIT 50
) AS b
LEFT JOIN backfill_parts p ON p.backfill_id = b.id
LEFT JOIN evaluators e ON (e.org_id, e.name) = (b.org_id, p.evaluator)
ORDER BY b.status <> 'running', b.created_at DESC, b.id, p.evaluator
"""


async def list_backfills(database: Database, scope: Scope, only: UUID | None = None) -> list[Backfill]:
    rows = await database.fetch(_READ, scope.org_id, only)
    return [_backfill_from_rows(list(its_rows)) for _, its_rows in groupby(rows, lambda row: row["id"])]


def _backfill_from_rows(rows: list[Any]) -> Backfill:
    first, rows = rows[0], [row for row in rows if row["evaluator"]]
    cut_short = [row for row in rows if row["evaluator_was_deleted"]]
    ended = [row for row in rows if row["is_over"] or row in cut_short]
    going_on = [row for row in rows if first["status"] == "running" and row not in ended]
    reasons = {row["evaluator"]: reason for row in going_on if (reason := _pause_reason(row))}
    status = first["status"]
    if going_on and len(reasons) == len(going_on):
        status = "paused"
    elif cut_short and not going_on:
        status = "cancelled"
    reasons |= {row["evaluator"]: "the evaluator was deleted" for row in cut_short}
    return Backfill(
        id=first["id"],
        status=status,
        filters=json.loads(first["filters"]),
        created_at=first["created_at"],
        **{name: sum(row[name] for row in rows) for name in ("total", "finished", "failed")},
        skipped=sum(row["total"] - row["finished"] for row in ended),
        reason="; ".join(f"{name}: {reason}" for name, reason in reasons.items()) or None,
        evaluators={row["evaluator"]: BackfillPart(**row) for row in rows},
    )


def _pause_reason(row: Any) -> str | None:
    if row["evaluator_is_off"] or row["evaluator_is_paused"]:
        return f"the evaluator is {'off' if row['evaluator_is_off'] else 'paused'}"
    if row["paused_at"]:
        ending = ". It goes on by itself once a call goes well" if row["resumes_itself"] else ""
        return f"{row['patience']} failed in a row, the last with: {row['last_error'][:300]}{ending}"
    return None


async def get_backfill(database: Database, scope: Scope, backfill_id: UUID) -> Backfill:
    if found := await list_backfills(database, scope, backfill_id):
        return found[0]
    raise NotFoundError("no backfill has that id")
