"""Who an API request is from, and which organisation it is about."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, Request, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer

from runscore_contracts.orgs import DEFAULT_SLUG, ORG_HEADERS
from runscore_domain.errors import BadInputError, ForbiddenError, NotFoundError, UnauthenticatedError
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import Backends, UsesBackends
from runscore_store.database.scope import Scope as Scope
from runscore_store.records.access.holders import Holder
from runscore_store.records.access.sign_ins import TokenKind
from runscore_store.records.orgs.reads import UnknownOrgError

TERMINALS_COOKIE = "ae_session"

_bearer = HTTPBearer(auto_error=False, scheme_name="key")
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


async def _read_secret(request: Request, credentials: _Bearer) -> str:
    if request.state.slug:
        raise NotFoundError(f"the API is not under a slug; name the organisation in {ORG_HEADERS[0]}")
    if credentials:
        return credentials.credentials
    if request.state.is_under_api and (token := request.cookies.get(TERMINALS_COOKIE)):
        # Browsers send one of these with whatever a page makes them ask, and terminals send neither.
        if "origin" in request.headers or "sec-fetch-site" in request.headers:
            why = "is for terminals, and a browser cannot use it"
            raise ForbiddenError(f"the cookie {TERMINALS_COOKIE} {why}")
        return token
    raise UnauthenticatedError("send a key as `Authorization: Bearer <key>`")


Secret = Annotated[str, Depends(_read_secret)]


def _org_slug_in_headers(headers: Mapping[str, str]) -> str | None:
    named = {slug for name in ORG_HEADERS if (slug := headers.get(name.lower(), "").strip())}
    if len(named) > 1:
        raise BadInputError(f"{' and '.join(ORG_HEADERS)} name different organisations")
    return named.pop() if named else None


async def authenticate(backends: Backends, secret: str, headers: Mapping[str, str]) -> Holder:
    keyring = backends.keyring
    holder = await keyring.holder_for_key(secret_digest(secret), _org_slug_in_headers(headers))
    if holder := holder or await keyring.holder_for_token(secret, TokenKind.TERMINAL):
        return holder
    raise UnauthenticatedError("the key is not valid")


def scope_from_headers(holder: Holder, headers: Mapping[str, str]) -> Scope:
    only_slug = next(iter(holder.standings)) if len(holder.standings) == 1 else None
    slug = _org_slug_in_headers(headers) or only_slug
    if slug is None and DEFAULT_SLUG not in holder.standings:
        advice = f"name one in {ORG_HEADERS[0]}, or RUNSCORE_ORG"
        raise BadInputError(f"you are in several organisations; {advice}")
    if (slug := slug or DEFAULT_SLUG) not in holder.standings:
        raise ForbiddenError("you have no organisation of that name")
    return holder.scope_in_org(slug)


async def _identify(request: Request, backends: UsesBackends, credentials: _Bearer) -> Holder:
    return await authenticate(backends, await _read_secret(request, credentials), request.headers)


async def _identify_by_password(
    request: Request,
    backends: UsesBackends,
    basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
    bearer: _Bearer,
) -> Holder:
    secret = basic.password if basic else await _read_secret(request, bearer)
    return await authenticate(backends, secret, request.headers)


AnyHolder = Annotated[Holder, Depends(_identify)]


def scope_for(work: Guarded[..., Any], *, or_as_password: bool = False, org_in_path: bool = False) -> Any:
    """The dependency that gives a route the caller's scope, if that allows `work`.

    It puts the permissions into the OpenAPI document, and refuses the request before its input is looked at.
    `or_as_password` also takes the key as the password of Basic authentication. With `org_in_path`, the path names
    the organisation.
    """
    identify = _identify_by_password if or_as_password else _identify

    async def allowed(request: Request, holder: Annotated[Holder, Depends(identify)]) -> Scope:
        if org_in_path:
            if _org_slug_in_headers(request.headers):
                scope_from_headers(holder, request.headers)
            if request.path_params["slug"] not in holder.standings:
                raise UnknownOrgError
            scope = holder.scope_in_org(request.path_params["slug"])
        else:
            scope = scope_from_headers(holder, request.headers)
        work.check(scope)
        return scope

    return Security(allowed, scopes=work.permissions)
