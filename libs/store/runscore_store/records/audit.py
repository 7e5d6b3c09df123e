"""An entry names things and settings, never a secret or a word of a transcript."""

import re

from sqlmodel import col, select

from runscore_contracts.orgs import AuditEntry, AuditPage
from runscore_contracts.queries.lists import AuditQuery
from runscore_store.database.connections import Connection, Database
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.tables.audit import AuditRow

ORG_DELETED = "organisation.deleted"
"""Such an entry is kept under the organisation `default`, and only the instance admin is shown it."""

_ADD = """
INSERT INTO audit_entries (org_id, actor, action, subject, detail, sessions) VALUES ($1, $2, $3, $4, $5, $6)
"""
_ADD_TO_THE_LAST = """
UPDATE audit_entries SET sessions = sessions + $5
WHERE id = (SELECT max(id) FROM audit_entries WHERE org_id = $1) AND (actor, action, subject) = ($2, $3, $4)
    AND at > runscore_now() - interval '1 day' RETURNING true
"""
_ERASE_USER = """
UPDATE audit_entries SET detail = regexp_replace(detail, $2, '[erased]', 'g')
WHERE org_id = $1 AND starts_with(action, 'evaluator.') AND detail ~ ('user.*' || $2)
"""


async def add_audit_entry(
    connection: Connection,
    scope: Scope,
    action: str,
    subject: str,
    detail: str = "",
    sessions: int | None = None,
) -> None:
    """The connection must be in the transaction of the change, so that neither is stored without the other."""
    await connection.execute(_ADD, scope.org_id, scope.actor, action, subject, detail, sessions)


async def accumulate_audit_entry(
    connection: Connection, scope: Scope, action: str, subject: str, sessions: int
) -> None:
    """Adds to the last entry if that is of the same work, so that work done in batches makes one entry."""
    added = await connection.fetchval(_ADD_TO_THE_LAST, scope.org_id, scope.actor, action, subject, sessions)
    if not added:
        await add_audit_entry(connection, scope, action, subject, sessions=sessions)


async def erase_user_from_entries(connection: Connection, org_id: int, forms: list[str]) -> None:
    """The filters in an evaluator's entries may name an end user."""
    any_form = "|".join(map(re.escape, forms))
    await connection.execute(_ERASE_USER, org_id, rf"(?<![\w.@-])(?:{any_form})(?![\w.@-])")


async def load_audit_page(database: Database, scope: Scope, query: AuditQuery) -> AuditPage:
    newest = select(AuditRow).where(AuditRow.org_id == scope.org_id).order_by(col(AuditRow.id).desc())
    if not scope.is_instance_admin:
        newest = newest.where(AuditRow.action != ORG_DELETED)
    if query.cursor:
        newest = newest.where(AuditRow.id < query.cursor)
    if query.actor:
        newest = newest.where(AuditRow.actor == query.actor)
    if query.action:
        newest = newest.where(col(AuditRow.action).startswith(query.action, autoescape=True))
    found = await database.read_all(scope, newest.limit(query.limit + 1))
    rows, cursor = split_page(found, query.limit, lambda row: row.id)
    return AuditPage(entries=[AuditEntry(**row.model_dump()) for row in rows], next_cursor=cursor)
