"""The keys page."""

from datetime import UTC, datetime

from fastapi import Response
from pydantic import ValidationError

from runscore_contracts.access import KeyRequest
from runscore_contracts.states import Permission
from runscore_contracts.times import parse_duration
from runscore_query.access import api as routes
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_runtime.http.errors import ApiError, describe_invalid
from runscore_store.access.keys import ADMIN_ID
from runscore_store.database import ConflictError

router = page_router()


async def _page(viewer: Viewer, secret: str | None = None, problem: str | None = None) -> Response:
    return viewer.render(
        "keys.html",
        422 if problem else 200,
        keys=await routes.list_keys(viewer.backends) if viewer.can(Permission.KEYS_READ) else [],
        grantable=[permission for permission in Permission if viewer.can(permission)],
        admin_id=ADMIN_ID,
        now=datetime.now(UTC),
        secret=secret,
        problem=problem,
    )


@router.get("/keys")
async def keys_page(viewer: SignedIn) -> Response:
    viewer.must(Permission.KEYS_READ)
    return await _page(viewer)


@router.post("/keys")
async def make_key(viewer: SignedIn) -> Response:
    viewer.must(Permission.KEYS_CREATE)
    form = await viewer.form()
    try:
        expires_at = datetime.now(UTC) + parse_duration(form["expires"]) if form.get("expires") else None
        request = KeyRequest(
            name=form.get("name", ""), permissions=form.getlist("permission"), expires_at=expires_at
        )
        return await _page(viewer, (await routes.create_key(request, viewer.caller, viewer.backends)).key)
    except ValidationError as error:
        return await _page(viewer, problem=str(describe_invalid(error.errors()[0], "body")))
    except (ApiError, ConflictError, ValueError) as error:
        return await _page(viewer, problem=str(error))


@router.post("/keys/{key_id}/disable")
async def turn_key_off(key_id: str, viewer: SignedIn) -> Response:
    viewer.must(Permission.KEYS_DISABLE)
    await routes.disable_key(key_id, viewer.backends)
    return redirect("/keys")


@router.post("/keys/{key_id}/regenerate")
async def renew_key(key_id: str, viewer: SignedIn) -> Response:
    viewer.must(Permission.KEYS_REGENERATE)
    return await _page(viewer, (await routes.regenerate_key(key_id, viewer.caller, viewer.backends)).key)
