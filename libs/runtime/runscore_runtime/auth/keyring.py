"""Says whose a secret is, and makes the tokens that stand for one."""

import hashlib
import hmac
import secrets
import time
from uuid import UUID

from runscore_runtime.settings import Settings
from runscore_store.database.connections import Database
from runscore_store.records.access import holders, members, sign_ins
from runscore_store.records.access.holders import Holder
from runscore_store.records.access.sign_ins import TokenKind, TokenOwner

# How long another process goes on honouring a key that has been disabled.
_REMEMBER_SECS = 2


def secret_digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def random_token() -> str:
    return secrets.token_hex(20)


def sign_in_path(link_token: str) -> str:
    return f"/sign-in?token={link_token}"


class Keyring:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._remember_secs = settings.scaled(_REMEMBER_SECS)
        admin_key = settings.admin_key
        self._admin_digest = secret_digest(admin_key.get_secret_value()) if admin_key else b""
        self._remembered: dict[bytes, tuple[float, Holder]] = {}
        self.admins_name = settings.admin_email or "admin"
        self.admins_email = settings.admin_email and settings.admin_email.strip().lower()

    def is_admins(self, digest: bytes) -> bool:
        return hmac.compare_digest(digest, self._admin_digest)

    async def holder_for_key(self, digest: bytes, wanted_slug: str | None = None) -> Holder | None:
        """Returns the key's holder. The cache is passed over for an organisation that may have just been made."""
        now = time.monotonic()
        at, holder = self._remembered.get(digest, (now, None))
        if holder and now - at < self._remember_secs and (not wanted_slug or wanted_slug in holder.standings):
            return holder
        if self.is_admins(digest):
            holder = await holders.load_holder_for_admin_key(self._database, self.admins_name, digest)
        else:
            holder = await holders.load_holder_for_key(self._database, digest)
        if holder:
            self._remembered[digest] = now, holder
        return holder

    async def holder_for_token(
        self, token: str, kind: TokenKind, wanted_slug: str | None = None
    ) -> Holder | None:
        found = await sign_ins.load_token_owner(self._database, secret_digest(token), kind) if token else None
        if found and found.person_id and found.email:
            return await self._holder_for_person(found.person_id, found.email)
        key_digest = found.key_digest if found else None
        return await self.holder_for_key(key_digest, wanted_slug) if key_digest else None

    async def holder_for_email(self, email: str) -> Holder | None:
        """Returns the person who has this email address, or None unless they may sign in."""
        if email == self.admins_email:
            await members.get_or_create_instance_admin(self._database, email)
        person = await members.load_person_by_email(self._database, email)
        return await self._holder_for_person(person.id, email) if person else None

    async def _holder_for_person(self, person_id: UUID, email: str) -> Holder | None:
        is_admin = email == self.admins_email
        return await holders.load_holder_for_person(self._database, person_id, email, is_admin=is_admin)

    async def add_token(
        self, holder: Holder, kind: TokenKind, token: str, within: Database | None = None
    ) -> bool:
        """Returns False for a token that has been added before. If that one is spent, it stays so."""
        owner = TokenOwner(holder.key_digest, None if holder.key_digest else holder.id)
        async with (within or self._database).connection() as connection:
            return await sign_ins.add_sign_in(connection, secret_digest(token), kind, owner)

    async def new_token(self, holder: Holder, kind: TokenKind) -> str:
        await self.add_token(holder, kind, token := random_token())
        return token

    async def new_link(self, holder: Holder) -> str:
        """Returns the path of a link that signs one browser in."""
        return sign_in_path(await self.new_token(holder, TokenKind.LINK))

    async def end(self, token: str) -> None:
        await sign_ins.end_sign_in(self._database, secret_digest(token))

    def forget(self) -> None:
        """Empties the cache, so that this process sees a changed key or organisation at once."""
        self._remembered.clear()
