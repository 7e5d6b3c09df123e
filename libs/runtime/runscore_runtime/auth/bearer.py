"""Bearer keys and the permission that each route asks for."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from runscore_contracts.states import Permission
from runscore_runtime.auth.keyring import Caller, digest_of
from runscore_runtime.backends import UsesBackends
from runscore_runtime.http.errors import ApiError

_bearer = HTTPBearer(auto_error=False, scheme_name="key")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


async def _identify(
    backends: UsesBackends, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    if credentials is None:
        raise ApiError(401, "send a key as `Authorization: Bearer <key>`", _CHALLENGE)
    caller = await backends.keyring.identify(digest_of(credentials.credentials))
    if caller is None:
        raise ApiError(401, "the key is not valid", _CHALLENGE)
    return caller


AnyCaller = Annotated[Caller, Depends(_identify)]


def require(caller: Caller, *permissions: Permission) -> None:
    for permission in permissions:
        if permission not in caller.permissions:
            raise ApiError(403, f"this key lacks {permission}", required_permission=permission)


@dataclass(frozen=True)
class Requirement:
    permission: Permission

    async def __call__(self, caller: AnyCaller) -> None:
        require(caller, self.permission)


def needs(permission: Permission) -> list[Any]:
    """A route's or a router's `dependencies`. The scope puts the permission into the OpenAPI document."""
    return [Security(Requirement(permission), scopes=[permission])]
