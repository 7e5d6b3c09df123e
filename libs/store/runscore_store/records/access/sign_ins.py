"""The tokens that stand for a key or a person for a while: links, browsers' cookies and terminals' own."""

from datetime import timedelta
from enum import Enum
from typing import NamedTuple
from uuid import UUID

from runscore_store.database.connections import Connection, Database


class _TokenTraits(NamedTuple):
    is_link: bool
    is_terminal: bool
    life: timedelta


class TokenKind(Enum):
    """A token of one kind never passes for another kind."""

    LINK = _TokenTraits(True, False, timedelta(hours=1))
    BROWSER = _TokenTraits(False, False, timedelta(days=14))
    TERMINAL = _TokenTraits(False, True, timedelta(days=14))


class TokenOwner(NamedTuple):
    key_digest: bytes | None
    person_id: UUID | None
    email: str | None = None


# A link's token follows from the cookie of the browser that made it, so its row must outlast that cookie.
_KEPT_AFTER_EXPIRY = TokenKind.BROWSER.value.life

_ADD = """
WITH tidied AS (DELETE FROM sign_ins WHERE digest IN (
    SELECT digest FROM sign_ins WHERE expires_at < runscore_now() - $7::interval FOR UPDATE SKIP LOCKED
))
INSERT INTO sign_ins (digest, is_link, is_terminal, expires_at, key_digest, person_id)
VALUES ($1, $2, $3, runscore_now() + $4, $5, $6) ON CONFLICT DO NOTHING RETURNING true
"""
_MATCHING = "(digest, is_link, is_terminal) = ($1, $2, $3) AND NOT is_spent AND expires_at > runscore_now()"
_FIND = (
    f"SELECT key_digest, person_id, email FROM sign_ins LEFT JOIN people ON id = person_id WHERE {_MATCHING}"
)
_USE_UP = f"UPDATE sign_ins SET is_spent = true WHERE {_MATCHING} RETURNING key_digest, person_id"


async def add_sign_in(connection: Connection, digest: bytes, kind: TokenKind, owner: TokenOwner) -> bool:
    """Returns False, and changes nothing, for a token that has been added before."""
    arguments = digest, *kind.value, owner.key_digest, owner.person_id, _KEPT_AFTER_EXPIRY
    return bool(await connection.fetchval(_ADD, *arguments))


async def load_token_owner(database: Database, digest: bytes, kind: TokenKind) -> TokenOwner | None:
    row = await database.fetchrow(_FIND, digest, kind.value.is_link, kind.value.is_terminal)
    return TokenOwner(*row) if row else None


async def end_sign_in(database: Database, digest: bytes) -> None:
    await database.execute("DELETE FROM sign_ins WHERE digest = $1 AND NOT is_link", digest)


async def exchange_link_for_cookie(database: Database, link_digest: bytes, cookie_digest: bytes) -> None:
    async with database.transaction() as connection:
        if row := await connection.fetchrow(_USE_UP, link_digest, True, False):
            await add_sign_in(connection, cookie_digest, TokenKind.BROWSER, TokenOwner(*row))
