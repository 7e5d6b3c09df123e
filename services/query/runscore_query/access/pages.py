"""Signing in with a key or a link, signing out, and the keys page."""

import re
from typing import Annotated

from fastapi import Form, Request, Response
from pydantic import BaseModel, ValidationError

from runscore_contracts.access import KeyRequest
from runscore_contracts.states import Permission
from runscore_contracts.times import parse_duration
from runscore_domain.errors import BadInputError, ConflictError, ForbiddenError
from runscore_query.access import service
from runscore_query.web.paths import row_id
from runscore_query.web.shell import SignedIn, Viewer, cookie_name, page_router, redirect, render
from runscore_runtime.auth.keyring import COOKIE_LIFE, Caller, digest_of
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import describe_invalid

router = page_router()

# Browsers read `//host` and `/\host` as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


class SignInForm(BaseModel):
    key: str = ""
    next: str = "/"


class KeyForm(BaseModel):
    name: str = ""
    permission: list[str] = []
    expires: str = ""


def _sign_in_form(destination: str, problem: str | None = None) -> Response:
    return render(
        "sign_in.html", 401 if problem else 200, viewer=None, destination=destination, problem=problem
    )


async def _admit(request: Request, backends: Backends, caller: Caller, destination: str) -> Response:
    response = redirect(destination if _LOCAL_PATH.fullmatch(destination) else "/")
    response.set_cookie(
        cookie_name(request),
        await backends.keyring.new_cookie(caller),
        max_age=int(COOKIE_LIFE.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https"),
    )
    return response


@router.get("/sign-in")
async def sign_in_page(
    request: Request, backends: UsesBackends, token: str = "", next: str = "/"
) -> Response:
    if not token:
        return _sign_in_form(next)
    if caller := await backends.keyring.use_up(token, is_link=True):
        return await _admit(request, backends, caller, next)
    if await backends.keyring.identify_cookie(request.cookies.get(cookie_name(request), "")):
        return redirect("/")
    return _sign_in_form(next, "That link has been used, or has expired.")


@router.post("/sign-in")
async def sign_in(form: Annotated[SignInForm, Form()], request: Request, backends: UsesBackends) -> Response:
    if caller := await backends.keyring.identify(digest_of(form.key.strip())):
        return await _admit(request, backends, caller, form.next)
    return _sign_in_form(form.next, "That key is not valid.")


@router.post("/sign-out")
async def sign_out(viewer: SignedIn) -> Response:
    name = cookie_name(viewer.request)
    await viewer.backends.keyring.use_up(viewer.request.cookies[name], is_link=False)
    response = redirect("/sign-in")
    response.delete_cookie(name)
    return response


async def _keys(viewer: Viewer, secret: str | None = None, problem: str | None = None) -> Response:
    return viewer.render(
        "keys.html",
        422 if problem else 200,
        keys=await viewer.call(service.list_keys) if viewer.can(Permission.KEYS_READ) else [],
        grantable=[permission for permission in Permission if viewer.can(permission)],
        admin_id=viewer.backends.keyring.admin.key_id,
        now=viewer.now,
        secret=secret,
        problem=problem,
    )


@router.get("/keys")
async def keys_page(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.list_keys)
    return await _keys(viewer)


@router.post("/keys")
async def make_key(form: Annotated[KeyForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_key)
    try:
        expires_at = viewer.now + parse_duration(form.expires) if form.expires else None
        request = KeyRequest(name=form.name, permissions=form.permission, expires_at=expires_at)
        created = await viewer.call(service.create_key, request)
    except ValidationError as error:
        return await _keys(viewer, problem=str(describe_invalid(error.errors()[0], "body")))
    except (BadInputError, ForbiddenError, ConflictError, ValueError) as error:
        return await _keys(viewer, problem=str(error))
    return await _keys(viewer, created.key)


@router.post("/keys/{key_id}/disable")
async def turn_key_off(key_id: str, viewer: SignedIn) -> Response:
    await viewer.call(service.disable_key, row_id(key_id, "key"))
    return redirect("/keys")


@router.post("/keys/{key_id}/regenerate")
async def renew_key(key_id: str, viewer: SignedIn) -> Response:
    return await _keys(viewer, await viewer.call(service.regenerate_key, row_id(key_id, "key")))
