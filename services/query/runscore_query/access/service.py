import secrets
from datetime import datetime
from functools import partial
from uuid import UUID, uuid4

from runscore_contracts.access import (
    AffectedKeys,
    Ancestor,
    CreatedKey,
    DescendantKeys,
    DisabledKey,
    KeepQuery,
    Key,
    KeyRequest,
)
from runscore_contracts.states import Permission
from runscore_domain import permissions
from runscore_domain.errors import BadBodyError, ConflictError, ForbiddenError, NotFoundError
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database import clock
from runscore_store.database.one_transaction import OneTransaction, one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.access import ancestry, keys

ADMINS_KEY_ID = ancestry.ADMIN_ID


def key_secret_from_bytes(randomness: bytes) -> str:
    return f"rs_{randomness[:24].hex()}"


def _key_id_unless_admins(key_id: UUID) -> UUID:
    if key_id == ADMINS_KEY_ID:
        raise ForbiddenError("the bootstrap admin's key is changed only through ADMIN_KEY")
    return key_id


def _refuse_expiry_past_callers(scope: Scope, expires_at: datetime | None) -> None:
    if scope.until and (expires_at is None or expires_at > scope.until):
        raise ForbiddenError(
            f"this key expires at {scope.until:%Y-%m-%d %H:%M} UTC, and can get none that lasts longer"
        )


def require_right_to_own(scope: Scope, key: Key) -> None:
    """Whoever regenerates or keeps a key must be someone who could have made it."""
    scope.require(*key.permissions)
    _refuse_expiry_past_callers(scope, key.expires_at)


async def load_descendant_keys(backends: Backends, scope: Scope, ancestor: Ancestor) -> DescendantKeys:
    now = await clock.database_now(backends.database)
    working = [key for key in await keys.load_keys(backends.database, scope) if key.state_at(now) == "active"]
    descendants = [key for key in working if ancestor.id and key.descends_from(ancestor.id)]
    others = [key for key in working if key not in descendants and key.id != ancestor.id]
    unknown_owners = sum(key.has_unknown_owner() for key in others)
    return DescendantKeys(ancestor=ancestor, keys=descendants, unknown_owners=unknown_owners)


async def audit_affected_keys(
    change: OneTransaction, scope: Scope, affected: AffectedKeys, ancestor_name: str
) -> None:
    for key in affected.disabled_keys:
        await audit.add_audit_entry(change.held, scope, "key.disabled", key.name, f"with {ancestor_name}")
    for key in affected.kept_keys:
        await audit.add_audit_entry(change.held, scope, "key.kept", key.name, f"from {ancestor_name}")


@needs(Permission.KEYS_READ)
async def list_keys(backends: Backends, scope: Scope) -> list[Key]:
    """Every key, oldest first, without its secret."""
    admin = {"name": backends.keyring.admins_name, "permissions": list(Permission)}
    return [
        key.model_copy(update=admin) if key.id == ADMINS_KEY_ID else key
        for key in await keys.load_keys(backends.database, scope)
        if key.id != ADMINS_KEY_ID or backends.settings.admin_key
    ]


@needs(Permission.KEYS_CREATE)
async def create_key(
    backends: Backends, scope: Scope, request: KeyRequest, key_id: UUID | None = None
) -> CreatedKey:
    """A key can grant only the permissions that it has."""
    # A form gives the id, so that sending it again cannot bring back a secret that has been replaced since.
    wanted = [Permission.EVENTS_ADD] if request.permissions is None else request.permissions
    granted, expires_at = permissions.known_permissions(wanted), request.expires_at or scope.until
    scope.require(*granted)
    _refuse_expiry_past_callers(scope, expires_at)
    if expires_at and expires_at <= await clock.database_now(backends.database):
        raise BadBodyError("expires_at: must be in the future")
    secret = request.key or key_secret_from_bytes(secrets.token_bytes())
    if request.name == backends.keyring.admins_name:
        raise ConflictError("a key already has that name")
    if backends.keyring.is_admins(secret_digest(secret)):
        raise ConflictError("that secret cannot be used")
    async with one_transaction(backends.database) as change:
        key = await keys.create_key(
            change, scope, key_id or uuid4(), request.name, secret_digest(secret), granted, expires_at
        )
        until = f"; until {expires_at:%Y-%m-%d %H:%M} UTC" if expires_at else ""
        await audit.add_audit_entry(change.held, scope, "key.created", key.name, " ".join(granted) + until)
    ignored = sorted(set(wanted) - set(granted))
    return CreatedKey(**dict(key), key=None if request.key else secret, ignored_permissions=ignored)


@needs(Permission.KEYS_CREATE)
async def find_key_by_secret(backends: Backends, scope: Scope, secret: str) -> Key | None:
    return await keys.load_key_by_digest(backends.database, scope, secret_digest(secret))


@needs(Permission.KEYS_DISABLE)
async def list_descendants_of_key(backends: Backends, scope: Scope, key_id: UUID) -> DescendantKeys:
    """The keys that would be disabled with this one. The key that asks is never among them."""
    key = next((one for one in await keys.load_keys(backends.database, scope) if one.id == key_id), None)
    if key is None:
        raise NotFoundError("no key has that id")
    ancestor = Ancestor(kind="key", id=_key_id_unless_admins(key_id), name=key.name)
    found = await load_descendant_keys(backends, scope, ancestor)
    asker = scope.key_digest and await keys.load_key_by_digest(backends.database, scope, scope.key_digest)
    return found.model_copy(update={"keys": [one for one in found.keys if one != asker]})


@needs(Permission.KEYS_DISABLE)
async def disable_key(backends: Backends, scope: Scope, key_id: UUID, query: KeepQuery) -> DisabledKey:
    """For good, with the keys that descend from it and are not kept. They stop working everywhere within 5 s."""
    key_id, check_kept = _key_id_unless_admins(key_id), partial(require_right_to_own, scope)
    async with one_transaction(backends.database) as change:
        key = await keys.disable_key(change, scope, key_id, query.keep, check_kept)
        await audit.add_audit_entry(change.held, scope, "key.disabled", key.name)
        await audit_affected_keys(change, scope, key, f"key {key.name}")
    backends.keyring.forget()
    return key


@needs(Permission.KEYS_REGENERATE)
async def regenerate_key(
    backends: Backends, scope: Scope, key_id: UUID, secret: str | None = None, renewals: int | None = None
) -> str:
    """Replace the secret. The caller must have every permission that the key has, and the key becomes theirs."""
    # A form gives the secret and how often the key had been renewed, so that sending it again undoes nothing.

    def refuse_unless_renewable(key: Key) -> None:
        require_right_to_own(scope, key)
        if renewals not in (None, key.renewals):
            raise ConflictError(f"{key.name} has got a new secret since that page was shown, and keeps it")

    secret = secret or key_secret_from_bytes(secrets.token_bytes())
    key_id, digest = _key_id_unless_admins(key_id), secret_digest(secret)
    async with one_transaction(backends.database) as change:
        if key := await keys.replace_key_secret(change, scope, key_id, digest, refuse_unless_renewable):
            await audit.add_audit_entry(change.held, scope, "key.regenerated", key.name)
    backends.keyring.forget()
    return secret
