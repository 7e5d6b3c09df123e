"""One bounded HTTP exchange with the user's evaluator."""

import asyncio
import math
import os
import re
import ssl
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Self

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from runscore_contracts import __version__, jsontext
from runscore_contracts.limits import MAX_REPLY_BYTES, SHORTEST_SECRET, describe_size
from runscore_contracts.quoted_secrets import without_secret
from runscore_domain.errors import NoReplyError, ProtocolError
from runscore_domain.storable_json import parse_storable_object
from runscore_runtime.settings import Settings
from runscore_runtime.telemetry.tracing import current_traceparent, new_traceparent

_LAST_WORD_AND_DIGITS = re.compile(r"\s[\d\s()+-]*\S*$")
_MAX_DETAIL_CHARACTERS = 500
# A proxy's sign-in cookie can be longer than aiohttp's usual 8 KiB.
_MAX_HEADER_BYTES = 64 * 1024
_ERROR_DESCRIPTIONS = (
    (aiohttp.ClientResponseError, "the reply is not HTTP"),
    (aiohttp.ClientPayloadError, "the reply was cut off"),
    (aiohttp.ServerDisconnectedError, "it closed the connection"),
    (httpx.DecodingError, "the reply cannot be decompressed"),
)
# The transport turns only some of aiohttp's errors into httpx's.
_NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_parse_url = lru_cache(maxsize=256)(httpx.URL)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    text: str
    is_too_large: bool = False
    retry_after: str | None = None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def json_object(self) -> dict[str, Any]:
        if self.is_too_large:
            raise ProtocolError(f"the reply is over the limit of {describe_size(MAX_REPLY_BYTES)}")
        try:
            return parse_storable_object(self.text)
        except ValueError as error:
            raise ProtocolError(f"the reply {error}") from None

    def describe_refusal(self) -> str:
        """Returns a sentence like `HTTP 401 from evaluator: invalid bearer token`."""
        detail = "redirects are not followed" if 300 <= self.status < 400 else self._refusal_message()
        if len(detail) > _MAX_DETAIL_CHARACTERS:
            # Redaction would not recognise half of a secret, an address or a card's number, so none is left.
            start = detail[:_MAX_DETAIL_CHARACTERS]
            detail = _LAST_WORD_AND_DIGITS.sub("", start) or start
        detail = " ".join(detail.split())
        return f"HTTP {self.status} from evaluator" + (f": {detail}" if detail else "")

    def _refusal_message(self) -> str:
        try:
            fields = self.json_object()
        except ProtocolError:
            text = jsontext.without_nul(self.text[: _MAX_DETAIL_CHARACTERS + 1])
            return "" if text.lstrip().startswith(("<", "{", "[")) else text
        return _message_in(fields)


def _message_in(value: object) -> str:
    """Takes only the message: a validation error also echoes the input, which is the transcript."""
    match value:
        case str():
            return value
        case [first, *_]:
            return _message_in(first)
        case dict():
            messages = (_message_in(value.get(key)) for key in ("error", "detail", "message", "msg"))
            return next(filter(None, messages), "")
    return ""


def _new_session(tls: ssl.SSLContext) -> aiohttp.ClientSession:
    # An idle connection is dropped before the evaluator's server would drop it: losing that race costs an attempt.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1, ssl=tls),
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_MAX_HEADER_BYTES,
        middlewares=[_drop_reason_phrase],
    )


async def _drop_reason_phrase(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """The transport fails on a reason phrase that is not UTF-8, as a localised server's may be."""
    response = await send(request)
    response.reason = None
    return response


async def _drop_unsafe_headers(response: httpx.Response) -> None:
    """httpx fails on a malformed `Location` that it will not follow, and inflates stacked encodings without limit."""
    response.headers.pop("location", None)
    if response.headers.get("content-encoding", "").lower() not in ("gzip", "deflate"):
        response.headers.pop("content-encoding", None)


class EvaluatorClient:
    def __init__(self, endpoint: str, token: str | None, timeout_secs: float) -> None:
        self.endpoint = endpoint
        self._token = token
        self._timeout_secs = timeout_secs
        agent = f"runscore/{__version__}"
        self._headers = {"User-Agent": agent, "Accept": "*/*", "Accept-Encoding": "identity"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        tls = httpx.create_ssl_context()
        self._http = httpx.AsyncClient(
            # httpx's own pool slows sharply with hundreds of open calls.
            transport=AiohttpTransport(verify=tls, client=lambda: _new_session(tls)),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            event_hooks={"response": [_drop_unsafe_headers]},
            timeout=None,
        )

    @classmethod
    def from_settings(cls, settings: Settings, most_secs: float = math.inf) -> Self:
        """Returns a client for the evaluator that `EVALUATOR_ENDPOINT` names."""
        assert settings.evaluator_endpoint
        token = settings.evaluator_token.get_secret_value() if settings.evaluator_token else None
        return cls(settings.evaluator_endpoint, token, min(settings.request_timeout_secs, most_secs))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def get(self, path: str) -> Reply:
        return await self._exchange("GET", path, {}, None)

    async def evaluate(self, transcript: bytes, idempotency_key: str) -> Reply:
        headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key}
        return await self._exchange("POST", "/evaluate", headers, transcript)

    async def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Reply:
        # With tracing switched off there is no span, and the contract still promises the header.
        traceparent = current_traceparent() or new_traceparent()
        headers = {**self._headers, **headers, "traceparent": traceparent}
        request = httpx.Request(method, _parse_url(self.endpoint + path), headers=headers, content=body)
        received = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout_secs),
                aclosing(await self._http.send(request, stream=True)) as response,
            ):
                async for chunk in response.aiter_bytes():
                    received += chunk[: MAX_REPLY_BYTES + 1]
                    if len(received) > MAX_REPLY_BYTES:
                        break
        except TimeoutError:
            raise NoReplyError(f"the evaluator did not answer within {self._timeout_secs:g} s") from None
        except _NETWORK_ERRORS as error:
            raise NoReplyError(f"no answer from the evaluator: {_describe_network_error(error)}") from None
        text = received.decode("utf-8-sig", errors="replace")
        # A short token could be any word of a good reply.
        if self._token and (len(self._token) >= SHORTEST_SECRET or not response.is_success):
            text = without_secret(text, self._token)
        is_too_large = len(received) > MAX_REPLY_BYTES
        return Reply(response.status_code, text, is_too_large, response.headers.get("retry-after"))


def _describe_network_error(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error, httpx.TransportError) and error.__cause__ else error
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        why = getattr(cause.certificate_error, "verify_message", "it is not valid")
        return f"the certificate of {cause.host} is refused ({why})"
    if isinstance(cause, aiohttp.ClientConnectorError):
        failed = cause.os_error
        is_of_a_socket = failed.errno and failed.errno > 0 and not isinstance(failed, ssl.SSLError)
        why = os.strerror(failed.errno or 0) if is_of_a_socket else failed.strerror or type(failed).__name__
        return f"cannot connect to {cause.host}:{cause.port} ({why})"
    # The text of aiohttp's errors can hold the request's headers.
    descriptions = (words for kind, words in _ERROR_DESCRIPTIONS if isinstance(cause, kind))
    return next(descriptions, type(cause).__name__)
