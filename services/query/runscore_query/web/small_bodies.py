"""The limit on a body that is read whole before its route runs."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from runscore_contracts.limits import MAX_FORM_BYTES, describe_size


class _SmallRequest(Request):
    limit: int

    async def stream(self) -> AsyncGenerator[bytes]:
        size = 0
        async for chunk in super().stream():
            if (size := size + len(chunk)) > self.limit:
                raise HTTPException(413, f"the body is over the limit of {describe_size(self.limit)}")
            yield chunk


class SmallBodyRoute(APIRoute):
    """FastAPI's own `max_body_size` answers in plain text, and without naming the limit."""

    limit = MAX_FORM_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_small(request: Request) -> Response:
            small = _SmallRequest(request.scope, request.receive)
            small.limit = self.limit
            return await handle(small)

        return handle_small
