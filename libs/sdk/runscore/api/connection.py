"""Sends requests to one server, and turns its refusals into errors."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

import httpx

from runscore.api import otlp
from runscore.api.credentials import find_credentials
from runscore.api.encoding import encode_json, encode_query, read_as
from runscore.api.errors import (
    ApiAccessError,
    ApiError,
    ApiNotFoundError,
    ApiUnavailableError,
    ApiUsageError,
)
from runscore.api.listing import Listing, Page, Row
from runscore.api.state_files import load_sign_in
from runscore_contracts import jsontext
from runscore_contracts.proxies import proxy_url_unless_loopback

Reply = TypeVar("Reply")

_ERRORS_BY_STATUS: dict[int, type[ApiError]] = {
    400: ApiUsageError,
    401: ApiAccessError,
    403: ApiAccessError,
    404: ApiNotFoundError,
    422: ApiUsageError,
}
_CONNECT_SECS = 5


class Connection:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        org: str | None = None,
        *,
        timeout: float = 150,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self.url, self._key, self.org = find_credentials(url, key, org)
        headers = {"Authorization": self._key and f"Bearer {self._key}", "X-Runscore-Org": self.org}
        try:
            transport = transport or httpx.HTTPTransport(proxy=proxy_url_unless_loopback(self.url))
        except (ValueError, httpx.InvalidURL):
            advice = "give it as an http://, https:// or socks5:// URL"
            raise ApiUsageError(f"the proxy in the environment cannot be used; {advice}") from None
        self._http = httpx.Client(
            base_url=self.url,
            headers={name: value for name, value in headers.items() if value},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECS),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Sends any request with the key, such as `GET /ready`, and returns the response. The options are httpx's."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.InvalidURL as error:
            raise ApiUsageError(f"the request cannot be sent: {error}") from None
        except httpx.HTTPError as error:
            raise ApiUnavailableError(
                f"cannot reach {self.url}: {str(error) or type(error).__name__}"
            ) from None
        media_type = response.headers.get("content-type", "")
        if not response.is_success or not ("json" in media_type or media_type == otlp.PROTOBUF):
            raise self._error_for(response)
        return response

    def _error_for(self, response: httpx.Response) -> ApiError:
        status, fields = response.status_code, dict[str, Any]()
        if response.headers.get("content-type") == otlp.PROTOBUF:
            fields = {"error": otlp.read_status_message(response.content)}
        with suppress(ValueError, TypeError):
            fields = dict(response.json())
        address = response.url.copy_with(query=None, userinfo=b"")
        message = str(fields.get("error") or f"{address} answered HTTP {status}; is RUNSCORE_URL right?")
        if status == 401 and (saved := load_sign_in()) and saved.token == self._key:
            message = "your sign-in has ended; run `runscore login`"
        # Runscore's own 503 is no outage unless it asks for a retry: "no evaluator is set" is one that does not.
        may_pass = "retry-after" in response.headers or "request_id" not in fields
        is_outage = status in (429, 502, 503, 504) and may_pass
        kind = ApiUnavailableError if is_outage else _ERRORS_BY_STATUS.get(status, ApiError)
        return kind(message, status, fields)

    def _send(
        self, method: str, path: str, query: Mapping[str, Any] = {}, body: object = None, **options: Any
    ) -> httpx.Response:
        # Left out, an empty filter would widen a change to everything. Sent, it is refused by the server.
        query_string = encode_query(query, keep_empty=method != "GET")
        if body is not None:
            options |= {"content": encode_json(body), "headers": {"Content-Type": "application/json"}}
        return self.request(method, f"/v1{path}?{query_string}".removesuffix("?"), **options)

    def _call(
        self,
        method: str,
        path: str,
        reply: type[Reply],
        query: Mapping[str, Any] = {},
        body: object = None,
        **options: Any,
    ) -> Reply:
        return read_as(reply, _parse_json(self._send(method, path, query, body, **options)))

    def _list(
        self, path: str, query: Mapping[str, Any], page: type[Page], rows_field: str, row: type[Row]
    ) -> Listing[Page, Row]:
        return Listing(partial(self._get_json, path), query, rows_field, page, row)

    def _get_json(self, path: str, query: Mapping[str, Any]) -> Any:
        return _parse_json(self._send("GET", path, query))


def _parse_json(response: httpx.Response) -> Any:
    try:
        return jsontext.parse_json(response.text)
    except ValueError:
        raise ApiError("the reply is not JSON; is RUNSCORE_URL right?", response.status_code) from None
