"""Guards on what a request sends: a limit on a body that is read whole, and refusals of input that is not taken."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute

from runscore_contracts.limits import MAX_FORM_BYTES, describe_size
from runscore_domain.errors import BadQueryError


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


async def _refuse_a_body(request: Request) -> None:
    body = b""
    async for chunk in request.stream():
        body = (body + chunk).strip()
        if not (b"{}".startswith(body) or b"null".startswith(body)):
            raise BadQueryError("this route takes no body, and nothing was done")


async def _refuse_a_query(request: Request) -> None:
    if request.query_params:
        raise BadQueryError(
            f"{min(request.query_params)}: this route takes no parameter, and nothing was done"
        )


# These are for the routes that delete, where an option that is passed over (`dry_run`, say) cannot be undone.
NO_BODY = Depends(_refuse_a_body)
NO_INPUT = [NO_BODY, Depends(_refuse_a_query)]
