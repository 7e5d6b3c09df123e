"""What happens to every request before it is routed."""

import re
import uuid

from opentelemetry import trace
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runscore_runtime.http.prefixes import strip_prefixes

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class PrepareRequest:
    """Gives the request an id, and routes on the raw path so that `%2F` in an id is not a separator."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else uuid.uuid4().hex
        scope["path"], slug, is_under_api = strip_prefixes(scope["raw_path"].decode(errors="replace"))
        scope.setdefault("state", {}).update(request_id=request_id, slug=slug, is_under_api=is_under_api)

        if scope["query_string"]:
            # The query string may hold a search term or a sign-in token.
            trace.get_current_span().set_attribute("url.query", "REDACTED")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Request-Id"] = request_id
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        await self._app(scope, receive, send_with_headers)
