"""Who an API request is from."""

from typing import Annotated, Any

from fastapi import Depends, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from runscore_domain.errors import UnauthenticatedError
from runscore_runtime.auth.keyring import Caller, digest_of
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import Backends, UsesBackends
from runscore_store.scope import Scope

__all__ = ["AnyCaller", "Scope", "holder_of", "scope_for"]

_bearer = HTTPBearer(auto_error=False, scheme_name="key")


async def _identify(
    backends: UsesBackends, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    if credentials is None:
        raise UnauthenticatedError("send a key as `Authorization: Bearer <key>`")
    return await holder_of(backends, credentials.credentials)


async def _identify_by_password(
    backends: UsesBackends,
    basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Caller:
    return await (holder_of(backends, basic.password) if basic else _identify(backends, bearer))


async def holder_of(backends: Backends, key: str) -> Caller:
    caller = await backends.keyring.identify(digest_of(key))
    if caller is None:
        raise UnauthenticatedError("the key is not valid")
    return caller


AnyCaller = Annotated[Caller, Depends(_identify)]


def scope_for(work: Guarded[..., Any], *, or_as_password: bool = False) -> Any:
    """The dependency that gives a route the caller's scope, if that allows `work`.

    It puts the permissions into the OpenAPI document, and refuses the request before its input is looked at.
    `or_as_password` also takes the key as the password of Basic authentication.
    """
    identify = _identify_by_password if or_as_password else _identify

    async def allowed(caller: Annotated[Caller, Depends(identify)]) -> Scope:
        caller.scope.require(*work.permissions)
        return caller.scope

    return Security(allowed, scopes=work.permissions)
