"""Bearer keys and the permission that each route asks for."""

import hmac
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from runscore_contracts.states import Permission
from runscore_runtime.backends import UsesBackends
from runscore_runtime.errors import ApiError

_bearer = HTTPBearer(auto_error=False, scheme_name="key")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


async def _granted(
    backends: UsesBackends, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> frozenset[Permission]:
    if credentials is None:
        raise ApiError(401, "send a key as `Authorization: Bearer <key>`", _CHALLENGE)
    admin = backends.settings.admin_key
    if admin and hmac.compare_digest(credentials.credentials.encode(), admin.get_secret_value().encode()):
        return frozenset(Permission)
    raise ApiError(401, "the key is not valid", _CHALLENGE)


@dataclass(frozen=True)
class Requirement:
    permission: Permission

    async def __call__(self, granted: Annotated[frozenset[Permission], Depends(_granted)]) -> None:
        if self.permission not in granted:
            raise ApiError(403, f"this key lacks {self.permission}", required_permission=self.permission)


def needs(permission: Permission) -> list[Any]:
    """A route's or a router's `dependencies`."""
    return [Depends(Requirement(permission))]
