"""The sign-in page, and the way to an OpenID provider and back."""

import re
from collections.abc import Awaitable
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import quote, unquote
from uuid import UUID, uuid4

from fastapi import BackgroundTasks, Form, Request, Response
from pydantic import BaseModel, Field

from runscore_contracts.people import CodeAnswer, CodeRequest
from runscore_domain.errors import ForbiddenError, TooManyTriesError, UnauthenticatedError
from runscore_query.signing_in import provider, service
from runscore_query.signing_in.service import SignInResult, TokenKind
from runscore_query.web import cookies, navigation
from runscore_query.web.refusals import REFUSALS, refusal_in_form_words
from runscore_query.web.shell import SignedInAnywhere, page_router, redirect, render
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import as_failure

router = page_router()

# Browsers read `//host` and `/\host` as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_TIME_AT_THE_PROVIDER = timedelta(minutes=15)
_REFUSALS = (*REFUSALS, UnauthenticatedError, TooManyTriesError)


class SignInForm(BaseModel):
    nonce: UUID = Field(default_factory=uuid4)
    next: str = "/"
    key: str = ""
    token: str = ""
    email: str = ""
    code: str | None = None


def _render_sign_in_page(
    backends: Backends, form: SignInForm, error: Exception | None = None, **shown: Any
) -> Response:
    status = 200 if error is None else as_failure(error).status
    return render(
        "sign_in.html",
        422 if status == 500 else status,
        viewer=None,
        form=form,
        problem=error and refusal_in_form_words(error),
        has_mail=bool(backends.settings.smtp_url),
        has_provider=bool(backends.settings.oidc_issuer),
        **{"link_is_for": None, "wants_code": False, **shown},
    )


def _local_path_or_root(destination: str) -> str:
    return destination if _LOCAL_PATH.fullmatch(destination) else "/"


async def _set_cookie_and_redirect(
    request: Request, backends: Backends, admitting: Awaitable[SignInResult], destination: str
) -> Response:
    token, holder = await admitting
    if not any(navigation.permitted_entries(holder.scope_in_org(slug).allows) for slug in holder.standings):
        await backends.keyring.end(token)
        raise ForbiddenError(
            f"{holder.name} may read nothing, so there is no page to show. It needs evaluations:read."
        )
    if (earlier := cookies.read_cookie(request, cookies.SIGN_IN)) not in ("", token):
        await backends.keyring.end(earlier)
    response = redirect(_local_path_or_root(destination))
    cookies.set_cookie(request, response, cookies.SIGN_IN, token, TokenKind.BROWSER.value.life)
    return response


@router.api_route("/sign-in", methods=["GET", "HEAD"])
async def sign_in_page(
    request: Request, backends: UsesBackends, token: str = "", next: str = "/"
) -> Response:
    """Only the button spends a link, because previews and mail scanners fetch whatever they see."""
    form, keyring = SignInForm(next=next, token=token), backends.keyring
    if not token:
        return _render_sign_in_page(backends, form)
    if holder := await keyring.holder_for_token(token, TokenKind.LINK):
        return _render_sign_in_page(backends, form, link_is_for=holder.name)
    if await keyring.holder_for_token(cookies.read_cookie(request, cookies.SIGN_IN), TokenKind.BROWSER):
        return redirect(_local_path_or_root(next))
    return _render_sign_in_page(backends, form, UnauthenticatedError(service.LINK_IS_SPENT))


@router.post("/sign-in")
async def sign_in(
    form: Annotated[SignInForm, Form()], request: Request, backends: UsesBackends, afterwards: BackgroundTasks
) -> Response:
    try:
        if form.token:
            admitting = service.sign_in_with_link(backends, form.token, form.nonce)
        elif form.code is not None:
            answer = CodeAnswer(email=form.email, code=form.code)
            admitting = service.sign_in_with_code(
                backends, answer.email, answer.code, form.nonce, TokenKind.BROWSER
            )
        elif form.email:
            email = CodeRequest(email=form.email).email
            afterwards.add_task(await service.issue_code_and_prepare_mail(backends, email, form.nonce))
            return _render_sign_in_page(backends, form, wants_code=True)
        else:
            admitting = service.sign_in_with_key(backends, form.key.strip())
        return await _set_cookie_and_redirect(request, backends, admitting, form.next)
    except _REFUSALS as error:
        wants_code = form.code is not None or isinstance(error, TooManyTriesError)
        return _render_sign_in_page(backends, form, error, wants_code=wants_code)


def _oidc_callback_url(request: Request, backends: Backends) -> str:
    return f"{backends.settings.public_url or str(request.base_url).rstrip('/')}/sign-in/oidc/callback"


@router.get("/sign-in/oidc")
async def redirect_to_provider(request: Request, backends: UsesBackends, next: str = "/") -> Response:
    try:
        back_to = _oidc_callback_url(request, backends)
        url, attempt = await provider.begin_sign_in_attempt(backends.settings, back_to)
    except UnauthenticatedError as error:
        return _render_sign_in_page(backends, SignInForm(next=next), error)
    response = redirect(url)
    kept = "|".join([*attempt, quote(next, safe="")])
    cookies.set_cookie(request, response, cookies.PROVIDER, kept, _TIME_AT_THE_PROVIDER)
    return response


@router.get("/sign-in/oidc/callback")
async def finish_provider_sign_in(request: Request, backends: UsesBackends) -> Response:
    *attempt, destination = map(unquote, cookies.read_cookie(request, cookies.PROVIDER).split("|"))
    try:
        if len(attempt) != len(provider.SignInAttempt._fields):
            raise UnauthenticatedError(
                "That sign-in was not started in this browser, or took too long. Try again."
            )
        back_to, kept = _oidc_callback_url(request, backends), provider.SignInAttempt(*attempt)
        email = await provider.fetch_verified_email(backends.settings, back_to, kept, request.query_params)
        admitting = service.sign_in_with_verified_email(backends, email)
        response = await _set_cookie_and_redirect(request, backends, admitting, destination)
    except _REFUSALS as error:
        response = _render_sign_in_page(backends, SignInForm(next=_local_path_or_root(destination)), error)
    cookies.clear_cookie(request, response, cookies.PROVIDER)
    return response


@router.post("/sign-out")
async def sign_out(viewer: SignedInAnywhere) -> Response:
    await viewer.backends.keyring.end(cookies.read_cookie(viewer.request, cookies.SIGN_IN))
    response = redirect("/sign-in")
    cookies.clear_cookie(viewer.request, response, cookies.SIGN_IN)
    return response
