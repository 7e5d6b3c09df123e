"""Guards for the routes that delete, where an option that is passed over (`dry_run`, say) cannot be undone."""

from fastapi import Depends, Request

from runscore_domain.errors import BadQueryError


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


NO_BODY = Depends(_refuse_a_body)
NO_INPUT = [NO_BODY, Depends(_refuse_a_query)]
