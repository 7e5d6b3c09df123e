"""Replaces a user's id that is itself sensitive, such as an address, by a hash that still tells users apart."""

import hmac
import re
from collections.abc import Iterable
from uuid import UUID

_HASHED = re.compile(r"user-[0-9a-f]{32}")


def hashed_user_id(user_key: UUID, user_id: str) -> str:
    """The key is the organisation's own, so nobody without it can test a guess, or match users across organisations."""
    if _HASHED.fullmatch(user_id):
        return user_id
    return "user-" + hmac.digest(user_key.bytes, user_id.encode(errors="replace"), "sha256").hex()[:32]


def stored_forms(user_key: UUID, user_ids: Iterable[str]) -> list[str]:
    """Returns the ids and their hashes. A user has both forms if redaction was turned on or off between their runs."""
    return list(dict.fromkeys(form for one in user_ids for form in (one, hashed_user_id(user_key, one))))
