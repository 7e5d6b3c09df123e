"""Browser sign-ins. Only the digests of their tokens come here."""

from datetime import timedelta

from runscore_store.database import Database

_ADD = """
WITH tidied AS (DELETE FROM sign_ins WHERE digest IN (
    SELECT digest FROM sign_ins WHERE expires_at < runscore_now() FOR UPDATE SKIP LOCKED
))
INSERT INTO sign_ins (digest, key_digest, is_link, expires_at) VALUES ($1, $2, $3, runscore_now() + $4)
"""
_MATCHING = "digest = $1 AND is_link = $2 AND expires_at > runscore_now()"


async def add(
    database: Database, digest: bytes, key_digest: bytes, life: timedelta, *, is_link: bool
) -> None:
    async with database.connection() as connection:
        await connection.execute(_ADD, digest, key_digest, is_link, life)


async def key_of_cookie(database: Database, digest: bytes) -> bytes | None:
    return await _key_digest(database, f"SELECT key_digest FROM sign_ins WHERE {_MATCHING}", digest, False)


async def use_up(database: Database, digest: bytes, *, is_link: bool) -> bytes | None:
    return await _key_digest(
        database, f"DELETE FROM sign_ins WHERE {_MATCHING} RETURNING key_digest", digest, is_link
    )


async def _key_digest(database: Database, statement: str, *arguments: object) -> bytes | None:
    async with database.connection() as connection:
        key_digest: bytes | None = await connection.fetchval(statement, *arguments)
    return key_digest
