"""Which organisations there are, and what they have set."""

from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from pydantic import TypeAdapter
from sqlmodel import col, select

from runscore_contracts.orgs import Org, Price
from runscore_domain.errors import NotFoundError
from runscore_domain.redaction.masking import Redactor, redactor_for_rules
from runscore_domain.redaction.rules import split_rules
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope
from runscore_store.tables.orgs import OrgRow

_POLICY = "SELECT redact, user_key, prices::text, deleted_at FROM orgs WHERE id = $1"

_parse_prices = lru_cache(maxsize=256)(TypeAdapter(dict[str, Price]).validate_json)


class UnknownOrgError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("you have no organisation of that name")


class IngestPolicy(NamedTuple):
    """Holds what is done to an organisation's data as it comes in."""

    redactor: Redactor | None
    prices: dict[str, Price]
    is_deleted: bool
    is_history: bool = False
    """No evaluator is called for what this request stores, and it raises no alert."""
    is_import: bool = False
    """The request comes from `runscore import`, so its traces are whole."""


async def load_live_org_rows(database: Database) -> list[OrgRow]:
    live = select(OrgRow).where(col(OrgRow.deleted_at).is_(None)).order_by(OrgRow.slug)
    return await database.read_all(None, live)


async def load_all_org_scopes(database: Database) -> list[Scope]:
    """The scopes have no permissions, because they are for background work."""
    return [Scope(row.id, slug=row.slug) for row in await load_live_org_rows(database)]


def org_from_row(row: OrgRow) -> Org:
    return Org(**row.model_dump() | {"redact": split_rules(row.redact)})


async def load_org(database: Database, scope: Scope) -> Org:
    async with database.snapshot(scope) as session:
        row = await session.get(OrgRow, scope.org_id)
    if row is None or row.deleted_at:
        raise UnknownOrgError
    return org_from_row(row)


async def load_ingest_policy(connection: Connection, org_id: int) -> IngestPolicy:
    """The policy is never cached, because every process must mask what is sent just after redaction is turned on."""
    row = await connection.fetchrow(_POLICY, org_id)
    if row is None:
        return IngestPolicy(None, {}, is_deleted=True)
    return IngestPolicy(
        redactor_for_rules(row["redact"], row["user_key"]),
        _parse_prices(row["prices"]),
        row["deleted_at"] is not None,
    )


async def load_user_key(database: Database, scope: Scope) -> UUID:
    """Returns the key for `user_ids.stored_forms`."""
    key: UUID | None = await database.fetchval("SELECT user_key FROM orgs WHERE id = $1", scope.org_id)
    if key is None:
        raise UnknownOrgError
    return key


async def load_org_prices(database: Database, org_id: int) -> dict[str, Price]:
    async with database.connection() as connection:
        return (await load_ingest_policy(connection, org_id)).prices
