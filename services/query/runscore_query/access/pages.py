"""The keys page."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple
from uuid import UUID, uuid4

from fastapi import Form, Response
from pydantic import BaseModel, Field

from runscore_contracts.access import KeyRequest
from runscore_contracts.people import SetName
from runscore_contracts.states import Permission
from runscore_domain.errors import BadBodyError, ConflictError
from runscore_domain.permissions import MEANINGS, SETS, known_permissions
from runscore_query.access import service
from runscore_query.access.disabling_form import DisablingForm, render_disabling_form
from runscore_query.web.paths import parse_row_id
from runscore_query.web.refusals import REFUSALS, refusal_in_form_words
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()


class Preset(NamedTuple):
    label: str
    purpose: str
    permissions: list[Permission]


PRESETS = {
    "agent": Preset("Send", "For an agent or a collector. It can read nothing.", [Permission.EVENTS_ADD]),
    "reader": Preset(
        "Read", "For reports and scripts. It can change nothing.", known_permissions(SETS[SetName.READ_ONLY])
    ),
    "ci": Preset(
        "Send and read",
        "For a gate in CI.",
        known_permissions({Permission.EVENTS_ADD, *SETS[SetName.READ_ONLY]}),
    ),
}


class KeyForm(BaseModel):
    nonce: UUID = Field(default_factory=uuid4)
    name: str = ""
    preset: str = "own"
    permission: list[str] = []
    expires: Literal["", "30d", "90d", "365d"] = ""


class RenewalForm(BaseModel):
    nonce: UUID = Field(default_factory=uuid4)
    renewals: int | None = None


async def _render_keys_page(
    viewer: Viewer, secret: str | None = None, problem: str | None = None, form: KeyForm | None = None
) -> Response:
    presets = {name: preset for name, preset in PRESETS.items() if viewer.can(*preset.permissions)}
    keys = await viewer.call(service.list_keys) if viewer.can(Permission.KEYS_READ) else []
    working = [key for key in keys if key.state_at(viewer.now) == "active"]
    return viewer.render(
        "keys.html",
        keys=keys,
        descendant_counts=Counter(ancestor.id for key in working for ancestor in key.ancestors),
        grantable={name: meaning for name, meaning in MEANINGS.items() if viewer.can(name)},
        presets=presets,
        admin_id=service.ADMINS_KEY_ID,
        form=form or KeyForm(preset=next(iter(presets), "own")),
        secret=secret,
        problem=problem,
    )


@router.get("/keys")
async def keys_page(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.list_keys)
    return await _render_keys_page(viewer)


@router.post("/keys")
async def create_key_from_form(form: Annotated[KeyForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_key)
    # The secret follows from the whole form, so going back and giving another name makes another key.
    secret = service.key_secret_from_bytes(viewer.repeatable_secret(form.model_dump_json()))
    try:
        wanted = (
            PRESETS[form.preset].permissions if form.preset in PRESETS else known_permissions(form.permission)
        )
        if not wanted:
            raise BadBodyError("Choose at least one thing that the key may do.")
        expires_at = viewer.now + timedelta(days=int(form.expires[:-1])) if form.expires else None
        request = KeyRequest(name=form.name, permissions=list(wanted), expires_at=expires_at, key=secret)
        key_id = UUID(bytes=viewer.repeatable_secret(f"id {form.model_dump_json()}")[:16], version=4)
        await viewer.call(service.create_key, request, key_id)
    except REFUSALS as error:
        made_before = await viewer.call(service.find_key_by_secret, secret)
        if not (made_before and made_before.state_at(viewer.now) == "active"):
            return await _render_keys_page(viewer, problem=refusal_in_form_words(error), form=form)
    return await _render_keys_page(viewer, secret)


@router.get("/keys/{key_id}/disable")
async def disable_key_page(key_id: str, viewer: SignedIn) -> Response:
    descendants = await viewer.call(service.list_descendants_of_key, parse_row_id(key_id, "key"))
    return render_disabling_form(viewer, "disable", descendants)


@router.post("/keys/{key_id}/disable")
async def disable_key_from_form(
    key_id: str, form: Annotated[DisablingForm, Form()], viewer: SignedIn
) -> Response:
    try:
        # The conflict is no error if the same form was sent twice.
        with suppress(ConflictError):
            await viewer.call(service.disable_key, parse_row_id(key_id, "key"), form.as_query())
    except REFUSALS as error:
        descendants = await viewer.call(service.list_descendants_of_key, parse_row_id(key_id, "key"))
        return render_disabling_form(viewer, "disable", descendants, form, refusal_in_form_words(error))
    return redirect("/keys")


@router.post("/keys/{key_id}/regenerate")
async def regenerate_key_from_form(
    key_id: str, form: Annotated[RenewalForm, Form()], viewer: SignedIn
) -> Response:
    secret = service.key_secret_from_bytes(viewer.repeatable_secret(f"{key_id} {form.nonce}"))
    try:
        await viewer.call(service.regenerate_key, parse_row_id(key_id, "key"), secret, form.renewals)
    except ConflictError as error:
        return await _render_keys_page(viewer, problem=refusal_in_form_words(error))
    return await _render_keys_page(viewer, secret)
