"""Who an API request is from."""

from typing import Annotated, Any

from fastapi import Depends, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from runscore_domain.errors import UnauthenticatedError
from runscore_runtime.auth.keyring import Caller, digest_of
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import UsesBackends
from runscore_store.scope import Scope

__all__ = ["AnyCaller", "Scope", "scope_for"]

_bearer = HTTPBearer(auto_error=False, scheme_name="key")


async def _identify(
    backends: UsesBackends, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    if credentials is None:
        raise UnauthenticatedError("send a key as `Authorization: Bearer <key>`")
    caller = await backends.keyring.identify(digest_of(credentials.credentials))
    if caller is None:
        raise UnauthenticatedError("the key is not valid")
    return caller


AnyCaller = Annotated[Caller, Depends(_identify)]


def scope_for(work: Guarded[..., Any]) -> Any:
    """The dependency that gives a route the caller's scope, if that allows `work`.

    It puts the permissions into the OpenAPI document, and refuses the request before its input is looked at.
    """

    async def allowed(caller: AnyCaller) -> Scope:
        caller.scope.require(*work.permissions)
        return caller.scope

    return Security(allowed, scopes=work.permissions)
