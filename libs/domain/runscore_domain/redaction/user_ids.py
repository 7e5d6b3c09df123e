"""Replaces a user's id that is itself sensitive, such as an address, by a hash that still tells users apart."""

import hashlib
import re
from collections.abc import Iterable
from uuid import UUID

_HASHED = re.compile(r"user-[0-9a-f]{32}")


def hashed_user_id(user_key: UUID, user_id: str) -> str:
    """The key is the organisation's own, so nobody without it can test a guess, or match users across organisations."""
    # `states.coverage_conditions` works out the same hash in SQL, which has SHA-256 but no HMAC.
    if _HASHED.fullmatch(user_id):
        return user_id
    return "user-" + hashlib.sha256(user_key.bytes + user_id.encode(errors="replace")).hexdigest()[:32]


def stored_forms(user_key: UUID, user_ids: Iterable[str]) -> list[str]:
    """Returns the ids and their hashes. A user has both forms if redaction was turned on or off between their runs."""
    return list(dict.fromkeys(form for one in user_ids for form in (one, hashed_user_id(user_key, one))))
