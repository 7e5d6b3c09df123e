import secrets
from datetime import datetime
from uuid import UUID

from runscore_contracts.access import CreatedKey, Key, KeyRequest
from runscore_contracts.states import Permission
from runscore_domain import permissions
from runscore_domain.errors import BadBodyError, ConflictError, ForbiddenError
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database import clock
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.access import keys

ADMINS_KEY_ID = keys.ADMIN_ID


def key_secret_from_bytes(randomness: bytes) -> str:
    return f"rs_{randomness[:24].hex()}"


def _key_id_unless_admins(key_id: UUID) -> UUID:
    if key_id == keys.ADMIN_ID:
        raise ForbiddenError("the bootstrap admin's key is changed only through ADMIN_KEY")
    return key_id


def _refuse_expiry_past_callers(scope: Scope, expires_at: datetime | None) -> None:
    if scope.until and (expires_at is None or expires_at > scope.until):
        raise ForbiddenError(
            f"this key expires at {scope.until:%Y-%m-%d %H:%M} UTC, and can get none that lasts longer"
        )


@needs(Permission.KEYS_READ)
async def list_keys(backends: Backends, scope: Scope) -> list[Key]:
    """Every key, oldest first, without its secret."""
    admin = {"name": backends.keyring.admins_name, "permissions": list(Permission)}
    return [
        key.model_copy(update=admin) if key.id == keys.ADMIN_ID else key
        for key in await keys.load_keys(backends.database, scope)
        if key.id != keys.ADMIN_ID or backends.settings.admin_key
    ]


@needs(Permission.KEYS_CREATE)
async def create_key(backends: Backends, scope: Scope, request: KeyRequest) -> CreatedKey:
    """A key can grant only the permissions that it has."""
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
    key = await keys.create_key(
        backends.database, scope, request.name, secret_digest(secret), granted, expires_at
    )
    until = f"; until {expires_at:%Y-%m-%d %H:%M} UTC" if expires_at else ""
    await audit.add_audit_entry(backends.database, scope, "key.created", key.name, " ".join(granted) + until)
    ignored = sorted(set(wanted) - set(granted))
    return CreatedKey(**dict(key), key=None if request.key else secret, ignored_permissions=ignored)


@needs(Permission.KEYS_CREATE)
async def find_key_by_secret(backends: Backends, scope: Scope, secret: str) -> Key | None:
    return await keys.load_key_by_digest(backends.database, scope, secret_digest(secret))


@needs(Permission.KEYS_DISABLE)
async def disable_key(backends: Backends, scope: Scope, key_id: UUID) -> Key:
    """For good. It stops working everywhere within 5 s."""
    key = await keys.disable_key(backends.database, scope, _key_id_unless_admins(key_id))
    backends.keyring.forget()
    await audit.add_audit_entry(backends.database, scope, "key.disabled", key.name)
    return key


@needs(Permission.KEYS_REGENERATE)
async def regenerate_key(
    backends: Backends, scope: Scope, key_id: UUID, secret: str | None = None, renewals: int | None = None
) -> str:
    """Replace the secret. The caller must have every permission that the key has."""
    # A form gives the secret and how often the key had been renewed, so that sending it again undoes nothing.

    def refuse_unless_renewable(key: Key) -> None:
        scope.require(*key.permissions)
        _refuse_expiry_past_callers(scope, key.expires_at)
        if renewals not in (None, key.renewals):
            raise ConflictError(f"{key.name} has got a new secret since that page was shown, and keeps it")

    secret = secret or key_secret_from_bytes(secrets.token_bytes())
    key_id, digest = _key_id_unless_admins(key_id), secret_digest(secret)
    if key := await keys.replace_key_secret(
        backends.database, scope, key_id, digest, refuse_unless_renewable
    ):
        backends.keyring.forget()
        await audit.add_audit_entry(backends.database, scope, "key.regenerated", key.name)
    return secret
