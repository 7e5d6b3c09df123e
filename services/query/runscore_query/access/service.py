import secrets
from uuid import UUID

from runscore_contracts.access import CreatedKey, Key, KeyRequest
from runscore_contracts.states import Permission
from runscore_domain.errors import BadBodyError, ConflictError, ForbiddenError
from runscore_runtime.auth.keyring import digest_of
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store import clock
from runscore_store.access import keys
from runscore_store.scope import Scope


def _new_secret() -> str:
    return f"rs_{secrets.token_hex(24)}"


def _changeable(key_id: UUID) -> UUID:
    if key_id == keys.ADMIN_ID:
        raise ForbiddenError("the bootstrap admin's key is changed only through ADMIN_KEY")
    return key_id


@needs(Permission.KEYS_READ)
async def list_keys(backends: Backends, scope: Scope) -> list[Key]:
    admin = {"name": backends.keyring.admin.name, "permissions": list(Permission)}
    return [
        key.model_copy(update=admin) if key.id == keys.ADMIN_ID else key
        for key in await keys.list_all(backends.database, scope)
        if key.id != keys.ADMIN_ID or backends.settings.admin_key
    ]


@needs(Permission.KEYS_CREATE)
async def create_key(backends: Backends, scope: Scope, request: KeyRequest) -> CreatedKey:
    wanted = [Permission.EVENTS_ADD] if request.permissions is None else request.permissions
    granted = [permission for permission in Permission if permission in wanted]
    scope.require(*granted)
    if request.expires_at and request.expires_at <= await clock.now(backends.database):
        raise BadBodyError("expires_at: must be in the future")
    secret = request.key or _new_secret()
    if request.name == backends.keyring.admin.name:
        raise ConflictError("a key already has that name")
    if backends.keyring.is_admins(digest_of(secret)):
        raise ConflictError("that secret cannot be used")
    key = await keys.create(
        backends.database, scope, request.name, digest_of(secret), granted, request.expires_at
    )
    ignored = sorted(set(wanted) - set(granted))
    return CreatedKey(**dict(key), key=None if request.key else secret, ignored_permissions=ignored)


@needs(Permission.KEYS_DISABLE)
async def disable_key(backends: Backends, scope: Scope, key_id: UUID) -> Key:
    key = await keys.disable(backends.database, scope, _changeable(key_id))
    backends.keyring.forget()
    return key


@needs(Permission.KEYS_REGENERATE)
async def regenerate_key(backends: Backends, scope: Scope, key_id: UUID) -> str:
    key = await keys.get(backends.database, scope, _changeable(key_id))
    scope.require(*key.permissions)
    secret = _new_secret()
    await keys.replace_secret(backends.database, scope, key.id, digest_of(secret))
    backends.keyring.forget()
    return secret
