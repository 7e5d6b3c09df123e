"""Finds the server, and turns its refusals into one-line failures."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx

from runscore_cli.client import saved_sign_in
from runscore_cli.failure import CommandError, Exit
from runscore_cli.local.registry import LocalRunscore, running_here
from runscore_contracts import jsontext
from runscore_contracts.proxies import proxy_for_server

_EXIT_FOR = {400: Exit.USAGE, 422: Exit.USAGE, 401: Exit.AUTH, 403: Exit.AUTH, 404: Exit.NOT_FOUND}
_LARGEST_PAGE = 1000


class Api:
    def __init__(self, url: str, key: str | None, org: str | None = None) -> None:
        self.url, self.org = url, org
        if org and not (org.isascii() and org.isprintable()):
            raise CommandError("no organisation has that slug", Exit.USAGE)
        headers = {"Authorization": key and f"Bearer {key}", "X-Runscore-Org": org}
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={name: value for name, value in headers.items() if value},
                timeout=httpx.Timeout(150, connect=5),
                transport=httpx.HTTPTransport(proxy=proxy_for_server(url)),
            )
        except (ValueError, httpx.InvalidURL):
            advice = "give it as an http://, https:// or socks5:// URL"
            raise CommandError(f"the proxy in the environment cannot be used; {advice}", Exit.USAGE) from None

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            return self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise CommandError(
                f"cannot reach {self.url}: {error or type(error).__name__}", Exit.NETWORK
            ) from None

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self.request(method, f"/v1{path}", **options)
        if not response.is_success or "json" not in response.headers.get("content-type", ""):
            raise refusal(response)
        return response

    def read(self, path: str, **params: Any) -> Any:
        wanted = {name: value for name, value in params.items() if value is not None}
        return jsontext.load(self.call("GET", path, params=wanted).text)

    def rows(self, path: str, name: str, limit: int | None, **params: Any) -> Iterator[dict[str, Any]]:
        """Follows the pages of a list, up to `limit` rows."""
        cursor = None
        while limit != 0:
            page = self.read(path, **params, limit=limit or _LARGEST_PAGE, cursor=cursor)
            yield from page[name]
            limit = limit and limit - len(page[name])
            if (cursor := page["next_cursor"]) is None:
                return


def session_path(session_id: str) -> str:
    if session_id in ("", ".", ".."):
        raise CommandError("no session has that id", Exit.NOT_FOUND)
    return f"/sessions/{quote(session_id, safe='', errors='replace')}"


def refusal(response: httpx.Response) -> CommandError:
    message = (
        f"{response.url.copy_with(query=None)} answered HTTP {response.status_code}; is RUNSCORE_URL right?"
    )
    is_ours = False
    with suppress(ValueError, KeyError, TypeError):
        message, is_ours = response.json()["error"], "request_id" in response.json()
    # A 503 that does not ask for a retry, such as "no evaluator is set", is not an outage.
    outage = response.status_code in (429, 502, 503, 504) and (
        "retry-after" in response.headers or not is_ours
    )
    if (
        response.status_code == 401
        and (saved := saved_sign_in.load())
        and response.request.headers.get("authorization") == f"Bearer {saved.token}"
    ):
        message = "your sign-in has ended; run `runscore login`"
    code = Exit.NETWORK if outage else _EXIT_FOR.get(response.status_code, Exit.FAILED)
    return CommandError(message, code)


def server_url(given: str | None = None) -> str:
    url = (given or os.environ.get("RUNSCORE_URL", "")).strip().rstrip("/").removesuffix("/v1")
    if not url:
        # A key is never sent to a server that it was not given for.
        saved = None if os.environ.get("RUNSCORE_KEY", "").strip() else saved_sign_in.load()
        return saved.url if saved else _the_local_one().url
    try:
        valid = httpx.URL(url).scheme in ("http", "https") and bool(httpx.URL(url).host)
    except httpx.InvalidURL:
        valid = False
    if not valid:
        raise CommandError(
            f"{'--url' if given else 'RUNSCORE_URL'} must be like http://127.0.0.1:8080", Exit.USAGE
        )
    return url


def connect() -> Api:
    key, org = (os.environ.get(name, "").strip() for name in ("RUNSCORE_KEY", "RUNSCORE_ORG"))
    if not (key.isascii() and key.isprintable()):
        raise CommandError("RUNSCORE_KEY holds a character that no key has", Exit.USAGE)
    url = server_url()
    # A sign-in, or a local admin key, goes only to the address that it belongs to.
    if not key and (saved := saved_sign_in.load()) and saved.url == url:
        return Api(url, saved.token, org or saved.org)
    key = key or next((local.key for local in running_here() if local.url == url), "")
    if not key:
        raise CommandError(
            f"RUNSCORE_KEY is not set; it is needed for {url}, unless you `runscore login`", Exit.AUTH
        )
    return Api(url, key, org)


def _the_local_one() -> LocalRunscore:
    found = running_here()
    found = [local for local in found if local.command == "up"] or found
    if not found:
        raise CommandError(
            "no Runscore is running here; start `runscore up`, or set RUNSCORE_URL", Exit.NETWORK
        )
    if len(found) > 1:
        urls = ", ".join(local.url for local in found)
        raise CommandError(f"several are running here ({urls}); choose one with RUNSCORE_URL", Exit.USAGE)
    return found[0]
