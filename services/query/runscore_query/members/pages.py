"""The members page, and the form for what one of them may do."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import Form, Response
from pydantic import BaseModel

from runscore_contracts.people import GrantChange, Member, NewMember, SetName
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_domain.permissions import DEFAULT_SET, MEANINGS, SETS
from runscore_query.access import service as keys_service
from runscore_query.access.disabling_form import DisablingForm, render_disabling_form
from runscore_query.members import service
from runscore_query.signing_in import service as signing_in
from runscore_query.web.paths import parse_row_id
from runscore_query.web.refusals import CHANGED_MEANWHILE, REFUSALS, refusal_in_form_words
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()

_PURPOSES = {
    SetName.READ_ONLY: "Reads sessions, transcripts, scores and dashboards.",
    SetName.STANDARD: "Also scores again, labels, and edits dashboards.",
    SetName.ADMIN: "Also manages evaluators, keys, members and settings, and deletes sessions.",
}
_LAST_ADMIN = (
    "You are the last admin of this organisation, so no other member could give back what you give up. Nothing was"
    " saved. Make another admin first, or say below that you want this."
)


class MemberForm(BaseModel):
    email: str = ""
    permission_set: SetName = DEFAULT_SET


class GrantForm(MemberForm):
    """Each set has exceptions of its own, written `SET/PERMISSION`, so that none is carried over to another set."""

    added: list[str] = []
    removed: list[str] = []
    updated_at: datetime | None = None
    confirm_last_admin: bool = False

    @classmethod
    def from_member(cls, member: Member) -> Self:
        name, held = member.permission_set, set(member.permissions)
        return cls(
            email=member.email,
            permission_set=name,
            added=[f"{name}/{permission}" for permission in held - SETS[name]],
            removed=[f"{name}/{permission}" for permission in SETS[name] - held],
            updated_at=member.updated_at,
        )

    def as_grant(self) -> GrantChange:
        def in_chosen_set(ticked: list[str]) -> list[str]:
            return [name for name in Permission if f"{self.permission_set}/{name}" in ticked]

        return GrantChange(
            permission_set=self.permission_set,
            permission_added=in_chosen_set(self.added),
            permission_removed=in_chosen_set(self.removed),
            confirm_last_admin=self.confirm_last_admin,
        )


async def _render_members_page(viewer: Viewer, **shown: Any) -> Response:
    members = await viewer.call(service.list_members) if viewer.can(Permission.USERS_READ) else []
    keys = await viewer.call(keys_service.list_keys) if viewer.can(Permission.KEYS_READ) else []
    grantable = {name: purpose for name, purpose in _PURPOSES.items() if viewer.can(*SETS[name])}
    shown = {"form": MemberForm(), "link": None, **shown}
    return viewer.render("members.html", members=members, keys=keys, sets=grantable, **shown)


@router.get("/members")
async def members_page(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.list_members)
    return await _render_members_page(viewer)


@router.post("/members")
async def add_member_from_form(form: Annotated[MemberForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.add_member, service.list_members)
    try:
        new = NewMember(email=form.email, permission_set=form.permission_set)
        try:
            await viewer.call(service.add_member, new)
        except ConflictError:
            # The conflict is no error if the same form was sent twice.
            members = await viewer.call(service.list_members)
            enabled = {(one.email, one.permission_set) for one in members if not one.disabled_at}
            if (new.email, form.permission_set) not in enabled:
                raise
    except REFUSALS as error:
        return await _render_members_page(viewer, form=form, problem=refusal_in_form_words(error))
    return redirect("/members")


def _render_member_form(viewer: Viewer, user_id: str, form: GrantForm, **shown: Any) -> Response:
    return viewer.render(
        "member.html", form=form, user_id=user_id, sets=SETS, purposes=_PURPOSES, meanings=MEANINGS, **shown
    )


@router.get("/members/{user_id}")
async def member_page(user_id: str, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.replace_member)
    member = await viewer.call(service.get_member, parse_row_id(user_id, "member"))
    return _render_member_form(viewer, user_id, GrantForm.from_member(member))


@router.post("/members/{user_id}")
async def change_member_from_form(
    user_id: str, form: Annotated[GrantForm, Form()], viewer: SignedIn
) -> Response:
    viewer.must_be_able_to(service.replace_member)
    grant = form.as_grant()
    try:
        await viewer.call(service.replace_member, parse_row_id(user_id, "member"), grant, form.updated_at)
    except service.LastAdminError:
        return _render_member_form(viewer, user_id, form, problem=_LAST_ADMIN, is_last_admin=True)
    except ConflictError:
        form.updated_at = None
        return _render_member_form(viewer, user_id, form, problem=CHANGED_MEANWHILE)
    except REFUSALS as error:
        return _render_member_form(viewer, user_id, form, problem=refusal_in_form_words(error))
    return redirect("/" if parse_row_id(user_id, "member") == viewer.scope.person_id else "/members")


async def _render_disabling_page(
    viewer: Viewer, user_id: str, verb: Literal["disable", "remove"], **shown: Any
) -> Response:
    descendants = await viewer.call(service.list_keys_of_member, parse_row_id(user_id, "member"))
    return render_disabling_form(viewer, verb, descendants, **shown)


@router.get("/members/{user_id}/disable")
async def disable_member_page(user_id: str, viewer: SignedIn) -> Response:
    return await _render_disabling_page(viewer, user_id, "disable")


@router.post("/members/{user_id}/disable")
async def disable_member_from_form(
    user_id: str, form: Annotated[DisablingForm, Form()], viewer: SignedIn
) -> Response:
    try:
        await viewer.call(service.disable_member, parse_row_id(user_id, "member"), form.as_query())
    except REFUSALS as error:
        return await _render_disabling_page(
            viewer, user_id, "disable", form=form, problem=refusal_in_form_words(error)
        )
    return redirect("/members")


@router.get("/members/{user_id}/remove")
async def remove_member_page(user_id: str, viewer: SignedIn) -> Response:
    return await _render_disabling_page(viewer, user_id, "remove")


@router.post("/members/{user_id}/remove")
async def remove_member_from_form(
    user_id: str, form: Annotated[DisablingForm, Form()], viewer: SignedIn
) -> Response:
    try:
        # The member is missing if the same form was sent twice.
        with suppress(NotFoundError):
            await viewer.call(service.remove_member, parse_row_id(user_id, "member"), form.as_query())
    except REFUSALS as error:
        return await _render_disabling_page(
            viewer, user_id, "remove", form=form, problem=refusal_in_form_words(error)
        )
    return redirect("/members")


@router.post("/members/{user_id}/enable")
async def enable_member_from_form(user_id: str, viewer: SignedIn) -> Response:
    await viewer.call(service.enable_member, parse_row_id(user_id, "member"))
    return redirect("/members")


@router.post("/members/{user_id}/link")
async def show_new_sign_in_link(user_id: str, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(signing_in.create_member_sign_in_path)
    member = await viewer.call(service.get_member, parse_row_id(user_id, "member"))
    token = viewer.repeatable_secret(f"link {user_id} {(await viewer.read_form()).get('nonce')}").hex()
    try:
        path = await viewer.call(signing_in.create_member_sign_in_path, member.email, token)
    except ConflictError as error:
        return await _render_members_page(viewer, problem=refusal_in_form_words(error))
    url = f"{viewer.base_url}{path}&next=/{viewer.scope.slug}/"
    return await _render_members_page(viewer, link=(member.email, url))
