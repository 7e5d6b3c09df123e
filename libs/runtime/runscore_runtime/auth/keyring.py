"""Says whose a secret is."""

import hashlib
import hmac
import secrets
import time
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.states import Permission
from runscore_runtime.settings import Settings
from runscore_store.access import keys, sign_ins
from runscore_store.database import Database
from runscore_store.scope import DEFAULT_ORG_ID, Scope

# How long another process goes on honouring a key that has been disabled.
_REMEMBER_SECS = 2

LINK_LIFE = timedelta(hours=1)
COOKIE_LIFE = timedelta(days=14)


class Caller(NamedTuple):
    key_id: UUID
    name: str
    scope: Scope
    digest: bytes


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


class Keyring:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._admin_digest = digest_of(settings.admin_key.get_secret_value()) if settings.admin_key else b""
        self._remembered: dict[bytes, tuple[float, Caller]] = {}
        everything = Scope(DEFAULT_ORG_ID, frozenset(Permission), is_instance_admin=True)
        self.admin = Caller(keys.ADMIN_ID, settings.admin_email or "admin", everything, self._admin_digest)

    def is_admins(self, digest: bytes) -> bool:
        return hmac.compare_digest(digest, self._admin_digest)

    async def identify(self, digest: bytes) -> Caller | None:
        if self.is_admins(digest):
            return self.admin
        now = time.monotonic()
        if (known := self._remembered.get(digest)) and now - known[0] < _REMEMBER_SECS:
            return known[1]
        found = await keys.find_usable(self._database, digest)
        if found is None:
            return None
        key, scope = found
        caller = Caller(key.id, key.name, scope, digest)
        self._remembered[digest] = now, caller
        return caller

    async def new_cookie(self, caller: Caller) -> str:
        return await self._new_token(caller, COOKIE_LIFE, is_link=False)

    async def new_link(self, caller: Caller) -> str:
        """The path of a link that signs one browser in."""
        return f"/sign-in?token={await self._new_token(caller, LINK_LIFE, is_link=True)}"

    async def _new_token(self, caller: Caller, life: timedelta, *, is_link: bool) -> str:
        token = secrets.token_hex(20)
        await sign_ins.add(self._database, digest_of(token), caller.digest, life, is_link=is_link)
        return token

    async def identify_cookie(self, token: str) -> Caller | None:
        key_digest = await sign_ins.key_of_cookie(self._database, digest_of(token))
        return await self.identify(key_digest) if key_digest else None

    async def use_up(self, token: str, *, is_link: bool) -> Caller | None:
        key_digest = await sign_ins.use_up(self._database, digest_of(token), is_link=is_link)
        return await self.identify(key_digest) if key_digest else None

    def forget(self) -> None:
        """After a key has changed, so that this process sees it at once."""
        self._remembered.clear()
