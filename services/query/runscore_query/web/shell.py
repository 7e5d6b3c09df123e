"""What every page has in common: who is looking, forms, rendering, and the headers that keep it safe."""

import asyncio
import hashlib
import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import QueryParams

from runscore_contracts.figures import brief, percent
from runscore_contracts.money import dollars
from runscore_domain import measures
from runscore_domain.dimensions import DIMENSIONS
from runscore_domain.errors import ForbiddenError, UnauthenticatedError
from runscore_domain.filters import write_pair
from runscore_query.sessions import standings
from runscore_query.web import formats
from runscore_query.web.assets import asset_url
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_query.web.url_filters import WINDOWS, UrlFilters, as_query, side_in_words, word_for
from runscore_runtime.auth.keyring import Caller
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import Failure, as_failure
from runscore_store import clock

P = ParamSpec("P")
T = TypeVar("T")

# The dashboard form has several for each score. The body's size is limited anyway.
_MOST_FIELDS = 20_000
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store", "Referrer-Policy": "same-origin"}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates"))),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=formats.visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "asset_url": asset_url,
    "session_url": formats.session_url,
    "dimensions": list(DIMENSIONS.values()),
    "apart": formats.apart,
    "word_for": word_for,
    "side_in_words": side_in_words,
    "windows": WINDOWS,
    "pair": write_pair,
    "measure": measures.name_of,
    "pill_of": standings.pill,
}
_templates.filters |= {
    function.__name__: function
    for function in (
        formats.score,
        formats.count,
        formats.plural,
        formats.moment,
        formats.span,
        formats.shorten,
        dollars,
        brief,
        percent,
        as_query,
    )
}


def render(template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status)


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, where `up` and `demo` would sign each other out."""
    return f"runscore_{request.url.port or 0}"


@dataclass(frozen=True)
class Viewer:
    request: Request
    backends: Backends
    caller: Caller
    csrf: str
    now: datetime

    def can(self, *permissions: str) -> bool:
        return self.caller.scope.allows(*permissions)

    async def call(self, work: Guarded[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a service function in this viewer's scope."""
        return await work(self.backends, self.caller.scope, *args, **kwargs)

    def must_be_able_to(self, *works: Guarded[..., Any]) -> None:
        """For a form, which is refused before it is filled in."""
        for work in works:
            self.caller.scope.require(*work.permissions)

    def filters(self, path: str) -> UrlFilters:
        return UrlFilters.read(path, self.request.query_params, self.now)

    def render(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        return render(template, status, viewer=self, **context)

    async def render_aside(self, template: str, /, **context: Any) -> HTMLResponse:
        """On a thread, for a page that may be large."""
        return await asyncio.to_thread(self.render, template, **context)

    @property
    def base_url(self) -> str:
        return str(self.request.base_url).rstrip("/")

    async def form(self) -> QueryParams:
        """For a form whose fields are not known beforehand."""
        fields = await self.request.form(max_files=0, max_fields=_MOST_FIELDS)
        return QueryParams(fields.multi_items())


async def _viewer(request: Request, backends: UsesBackends) -> Viewer:
    """Checks the CSRF token of every POST, so that no page can forget to."""
    token = request.cookies.get(cookie_name(request), "")
    caller = await backends.keyring.identify_cookie(token) if token else None
    if caller is None:
        raise UnauthenticatedError("sign in first")
    csrf = hmac.new(token.encode(), b"csrf", hashlib.sha256).hexdigest()
    request.state.viewer = viewer = Viewer(
        request, backends, caller, csrf, await clock.now(backends.database)
    )
    if request.method == "POST" and not hmac.compare_digest(
        (await viewer.form()).get("csrf", "").encode(), csrf.encode()
    ):
        raise ForbiddenError("the form is out of date; go back, reload the page and try again")
    return viewer


SignedIn = Annotated[Viewer, Depends(_viewer)]


class _PageRoute(SmallBodyRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                site = request.headers.get("sec-fetch-site", "same-origin")
                if request.method == "POST" and site not in ("same-origin", "none"):
                    raise ForbiddenError("a form from another site was refused")
                response = await handle(request)
            except Exception as error:
                if (failure := as_failure(error)).status == 500:
                    raise
                response = _failure_page(request, failure)
            response.headers.update(_HEADERS)
            return response

        return handle_page


def _failure_page(request: Request, failure: Failure) -> Response:
    if failure.status == 401:
        query = request.scope["query_string"]
        here = request.scope["path"] + (f"?{quote(query, safe='%=&+')}" if query else "")
        return redirect(
            f"/sign-in?{urlencode({'next': here})}" if request.method == "GET" and here != "/" else "/sign-in"
        )
    return render(
        "failure.html", failure.status, viewer=getattr(request.state, "viewer", None), failure=failure
    )


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
