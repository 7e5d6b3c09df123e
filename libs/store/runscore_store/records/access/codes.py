"""Mailed codes. An address that is nobody's gets a row and the same limits, so that no answer tells it apart."""

import hmac
from datetime import timedelta
from uuid import UUID

from runscore_domain.errors import TooManyTriesError
from runscore_store.database.connections import Database
from runscore_store.records.access import sign_ins
from runscore_store.records.access.sign_ins import TokenKind, TokenOwner

LIFE = timedelta(minutes=10)

_MOST_TRIES = 5
# With five tries each, a day of guessing has one chance in 10,000.
_MOST_IN_15_MINUTES, _MOST_IN_A_DAY = 5, 20

_ASKED = """
WITH tidied AS (DELETE FROM sign_in_codes WHERE id IN (
    SELECT id FROM sign_in_codes WHERE created_at < runscore_now() - interval '1 day' FOR UPDATE SKIP LOCKED
))
SELECT count(*) FILTER (WHERE request_id = $2 AND NOT is_spent AND tries < $3
                        AND created_at > runscore_now() - $4::interval),
    count(*) FILTER (WHERE created_at > runscore_now() - interval '15 minutes'),
    count(*)
FROM sign_in_codes WHERE address = $1 AND created_at >= runscore_now() - interval '1 day'
"""
_ADD = """
WITH replaced AS (UPDATE sign_in_codes SET is_spent = true WHERE address = $1)
INSERT INTO sign_in_codes (address, request_id, digest, person_id) VALUES ($1, $2, $3, $4)
"""
_TRY = """
UPDATE sign_in_codes SET tries = tries + 1
WHERE address = $1 AND NOT is_spent AND created_at > runscore_now() - $2::interval
RETURNING id, digest, person_id, tries
"""


async def add_sign_in_code(
    database: Database, request_id: UUID, address: bytes, digest: bytes, person_id: UUID | None
) -> bool:
    """The code replaces the address's earlier code.

    Returns False, and adds nothing, if this request has already got the address a code that can still be used.
    """
    async with database.transaction() as connection:
        await connection.execute("SELECT pg_advisory_xact_lock($1)", int.from_bytes(address[:7]))
        ((is_repeated, lately, today),) = await connection.fetch(
            _ASKED, address, request_id, _MOST_TRIES, LIFE
        )
        if is_repeated:
            return False
        if lately >= _MOST_IN_15_MINUTES or today >= _MOST_IN_A_DAY:
            when = "tomorrow" if today >= _MOST_IN_A_DAY else "in 15 minutes"
            raise TooManyTriesError(f"too many codes were asked for; use the last one, or ask again {when}")
        await connection.execute(_ADD, address, request_id, digest, person_id)
        return True


async def exchange_code_for_token(
    database: Database, address: bytes, digest: bytes, token_digest: bytes, kind: TokenKind
) -> None:
    """The token works afterwards only if the code was right."""
    async with database.transaction() as connection:
        code = await connection.fetchrow(_TRY, address, LIFE)
        if code and code["tries"] > _MOST_TRIES:
            raise TooManyTriesError("too many wrong codes; ask for a new one")
        if code and code["person_id"] and hmac.compare_digest(code["digest"], digest):
            await connection.execute("UPDATE sign_in_codes SET is_spent = true WHERE id = $1", code["id"])
            await sign_ins.add_sign_in(connection, token_digest, kind, TokenOwner(None, code["person_id"]))
