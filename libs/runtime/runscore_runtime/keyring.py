"""Says whose a secret is."""

import hashlib
import hmac
import time
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.states import Permission
from runscore_runtime.settings import Settings
from runscore_store import keys
from runscore_store.database import Database

# How long another process goes on honouring a key that has been disabled.
_REMEMBER_SECS = 2


class Caller(NamedTuple):
    key_id: UUID
    name: str
    permissions: frozenset[Permission]


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


class Keyring:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._admin_digest = digest_of(settings.admin_key.get_secret_value()) if settings.admin_key else b""
        self._remembered: dict[bytes, tuple[float, Caller]] = {}
        self.admin = Caller(keys.ADMIN_ID, settings.admin_email or "admin", frozenset(Permission))

    def is_admins(self, digest: bytes) -> bool:
        return hmac.compare_digest(digest, self._admin_digest)

    async def identify(self, digest: bytes) -> Caller | None:
        if self.is_admins(digest):
            return self.admin
        now = time.monotonic()
        if (known := self._remembered.get(digest)) and now - known[0] < _REMEMBER_SECS:
            return known[1]
        key = await keys.find_usable(self._database, digest)
        if key is None:
            return None
        caller = Caller(key.id, key.name, frozenset(key.permissions))
        self._remembered[digest] = now, caller
        return caller

    def forget(self) -> None:
        """After a key has changed, so that this process sees it at once."""
        self._remembered.clear()
