"""Signing in with a key or a link, and signing out."""

import re

from fastapi import Request, Response

from runscore_query.web.shell import SignedIn, cookie_name, page_router, read_form, redirect, render
from runscore_runtime.auth.keyring import COOKIE_LIFE, Caller, digest_of
from runscore_runtime.backends import Backends, UsesBackends

router = page_router()

# Browsers read `//host` and `/\host` as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


def _form(destination: str, problem: str | None = None) -> Response:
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
        return _form(next)
    if caller := await backends.keyring.use_up(token, is_link=True):
        return await _admit(request, backends, caller, next)
    if await backends.keyring.identify_cookie(request.cookies.get(cookie_name(request), "")):
        return redirect("/")
    return _form(next, "That link has been used, or has expired.")


@router.post("/sign-in")
async def sign_in(request: Request, backends: UsesBackends) -> Response:
    form = await read_form(request)
    if caller := await backends.keyring.identify(digest_of(form.get("key", "").strip())):
        return await _admit(request, backends, caller, form.get("next", "/"))
    return _form(form.get("next", "/"), "That key is not valid.")


@router.post("/sign-out")
async def sign_out(viewer: SignedIn) -> Response:
    name = cookie_name(viewer.request)
    await viewer.backends.keyring.use_up(viewer.request.cookies[name], is_link=False)
    response = redirect("/sign-in")
    response.delete_cookie(name)
    return response
