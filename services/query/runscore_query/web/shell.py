"""What every page has in common: who is looking, forms, rendering, and the headers that keep it safe."""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar
from urllib.parse import quote, urlencode
from uuid import uuid4

import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import QueryParams

from runscore_contracts import figures, measures
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_contracts.money import format_dollars
from runscore_contracts.orgs import DEFAULT_SLUG, is_slug
from runscore_contracts.queries.base import write_url
from runscore_contracts.queries.lists import worst_first_sort
from runscore_contracts.queries.syntax import write_pair
from runscore_domain.errors import ForbiddenError, NotFoundError, UnauthenticatedError
from runscore_query.evaluations.service import load_filter_offer
from runscore_query.sessions import excerpts, lines, standings
from runscore_query.web import cookies, formats, navigation, slugs
from runscore_query.web.assets import asset_url
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.offers import MOST_LISTED
from runscore_query.web.url_filters import WINDOWS, UrlFilters, display_name, side_in_words
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import Failure, as_failure
from runscore_store.database import clock
from runscore_store.database.scope import Scope
from runscore_store.records.access.holders import Holder
from runscore_store.records.access.sign_ins import TokenKind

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
    finalize=formats.with_control_characters_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "asset_url": asset_url,
    "navigation": navigation,
    "MAX_SCORE_KEYS": MAX_SCORE_KEYS,
    "uuid4": uuid4,
    "session_url": formats.session_url,
    "dimensions": list(DIMENSIONS.values()),
    "MOST_LISTED": MOST_LISTED,
    "format_change": figures.format_change,
    "format_interval": figures.format_interval,
    "reasoning_for": measures.reasoning_for,
    "worst_first": worst_first_sort,
    "write_url": write_url,
    "word_for": display_name,
    "side_in_words": side_in_words,
    "windows": WINDOWS,
    "pair": write_pair,
    "measure": measures.measure_name,
    "problem": None,
    "pieces": excerpts.excerpt_pieces,
    "digest_of": lines.short_digest,
    "reason_for_no_score": standings.reason_for_no_score,
    "pill_of": standings.status_pill,
}
_templates.filters |= {
    "score": formats.format_score,
    "count": formats.format_count,
    "moment": formats.format_moment,
    "span": formats.format_span,
    "shorten": formats.shortened,
    "plural": figures.count_with_noun,
    "dollars": format_dollars,
    "brief": figures.format_digits,
    "percent": figures.format_percent,
}


def render(template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    html, viewer = _templates.get_template(template).render(context), context.get("viewer")
    return HTMLResponse(slugs.html_with_slug_in_links(html, viewer.scope.slug) if viewer else html, status)


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


class _UntidyUrlError(Exception):
    """The page has a better URL, to which the browser is sent."""

    def __init__(self, url: str, status: int = 303) -> None:
        self.response = RedirectResponse(url, status)


class _NotAMemberError(NotFoundError):
    """Its page has a header of its own, so that a page that refreshes itself can tell it from a deletion."""


@dataclass(frozen=True)
class Viewer:
    request: Request
    backends: Backends
    holder: Holder
    scope: Scope
    now: datetime

    @property
    def org_name(self) -> str:
        return self.holder.standings[self.scope.slug].org_name

    def repeatable_secret(self, purpose: str) -> bytes:
        """Bytes that nobody else can foresee. A form that is sent twice makes the same secret from them twice."""
        token = cookies.read_cookie(self.request, cookies.SIGN_IN)
        return hmac.digest(token.encode(), purpose.encode(), "sha256")

    @property
    def csrf(self) -> str:
        return self.repeatable_secret("csrf").hex()

    def can(self, *permissions: str) -> bool:
        return self.scope.allows(*permissions)

    async def call(self, work: Guarded[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a service function in this viewer's scope."""
        return await work(self.backends, self.scope, *args, **kwargs)

    def must_be_able_to(self, *works: Guarded[..., Any]) -> None:
        """For a form, which is refused before it is filled in."""
        for work in works:
            work.check(self.scope)

    def url_filters(self, path: str) -> UrlFilters:
        return UrlFilters.from_query_params(path, self.request.query_params, self.now)

    def tidy_url_filters(self, path: str) -> UrlFilters:
        """A URL that the filter form has made is redirected to one that is worth sharing."""
        if (filters := self.url_filters(path)).is_untidy:
            raise _UntidyUrlError(filters.url())
        return filters

    def render(self, template: str, status: int | None = None, /, **context: Any) -> HTMLResponse:
        """Unless a status is given, a page that shows a `problem` has the status 422."""
        return render(template, status or (422 if context.get("problem") else 200), viewer=self, **context)

    async def render_slice(self, template: str, filters: UrlFilters, /, **context: Any) -> HTMLResponse:
        """Renders a page that has the form of a slice, which needs the filters and what to offer for them."""
        offer = await self.call(load_filter_offer, filters.pairs)
        return self.render(template, filters=filters, offer=offer, **context)

    async def render_on_a_thread(self, template: str, /, **context: Any) -> HTMLResponse:
        """On a thread, for a page that may be large."""
        return await asyncio.to_thread(self.render, template, **context)

    @property
    def base_url(self) -> str:
        return self.backends.settings.public_url or str(self.request.base_url).rstrip("/")

    async def read_form(self) -> QueryParams:
        """For a form whose fields are not known beforehand."""
        fields = await self.request.form(max_files=0, max_fields=_MOST_FIELDS)
        return QueryParams(fields.multi_items())


async def _signed_in_viewer(request: Request, backends: UsesBackends) -> Viewer:
    """Checks the CSRF token of every POST, so that no page can forget to."""
    token, asked_for = cookies.read_cookie(request, cookies.SIGN_IN), request.state.slug
    if (holder := await backends.keyring.holder_for_token(token, TokenKind.BROWSER, asked_for)) is None:
        raise UnauthenticatedError("sign in first")
    choices = asked_for, cookies.read_cookie(request, cookies.ORG), DEFAULT_SLUG, *holder.standings
    scope = holder.scope_in_org(next(slug for slug in choices if slug in holder.standings))
    now = await clock.database_now(backends.database)
    request.state.viewer = viewer = Viewer(request, backends, holder, scope, now)
    if request.method == "POST" and not hmac.compare_digest(
        (await viewer.read_form()).get("csrf", "").encode(), viewer.csrf.encode()
    ):
        raise ForbiddenError("the form is out of date; go back, reload the page and try again")
    return viewer


SignedInAnywhere = Annotated[Viewer, Depends(_signed_in_viewer)]


async def _viewer_in_path_org(request: Request, viewer: SignedInAnywhere) -> Viewer:
    if request.state.slug is None:
        raise _UntidyUrlError(_path_with_slug_and_query(request), 307)
    if request.state.slug != viewer.scope.slug:
        raise _NotAMemberError("There is no such organisation, or you are not an enabled member of it.")
    return viewer


SignedIn = Annotated[Viewer, Depends(_viewer_in_path_org)]


class _PageRoute(SmallBodyRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                site = request.headers.get("sec-fetch-site", "same-origin")
                if request.method == "POST" and site not in ("same-origin", "none"):
                    raise ForbiddenError("a form from another site was refused")
                response = await handle(request)
            except _UntidyUrlError as untidy:
                response = untidy.response
            except Exception as error:
                if (failure := as_failure(error)).status == 500:
                    raise
                response = _failure_page(request, failure)
                if isinstance(error, _NotAMemberError):
                    response.headers["X-Not-A-Member"] = "true"
            response.headers.update(_HEADERS)
            if viewer := getattr(request.state, "viewer", None):
                slugs.add_slug_to_redirect(response, viewer.scope.slug)
                _remember_org_in_cookie(request, response, viewer.scope.slug)
            return response

        return handle_page


def _remember_org_in_cookie(request: Request, response: Response, slug: str) -> None:
    """The one last opened. A page that refreshes itself in another tab does not count."""
    is_opened = request.headers.get("sec-fetch-mode", "navigate") == "navigate"
    if is_opened and slug != cookies.read_cookie(request, cookies.ORG):
        cookies.set_cookie(request, response, cookies.ORG, slug, timedelta(days=365))


def _path_with_slug_and_query(request: Request) -> str:
    query, slug = request.scope["query_string"], request.state.slug
    path: str = (f"/{slug}" if slug else "") + request.scope["path"]
    return path + (f"?{quote(query, safe='%=&+:,/')}" if query else "")


def lost_page(request: Request) -> Response:
    """An address with a slash too many or too few leads to what was meant."""
    path, slash, query = _path_with_slug_and_query(request).partition("?")
    if is_slug(path[1:]):
        return redirect(f"{path}/{slash}{query}")
    if path.endswith("/") and not path.startswith(("//", "/\\")):
        return redirect(f"{path.rstrip('/')}{slash}{query}")
    response = _failure_page(request, Failure(404, "There is no page at this address."))
    response.headers.update(_HEADERS)
    return response


def _failure_page(request: Request, failure: Failure) -> Response:
    if failure.status == 401:
        here = _path_with_slug_and_query(request)
        return redirect(
            f"/sign-in?{urlencode({'next': here})}" if request.method == "GET" and here != "/" else "/sign-in"
        )
    viewer = getattr(request.state, "viewer", None)
    return render("failure.html", failure.status, viewer=viewer, failure=failure)


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
