"""The pages for choosing an organisation, for its settings, and for its record of changes."""

from contextlib import suppress
from typing import Annotated, Any
from uuid import UUID

from fastapi import Form, Query, Response
from pydantic import BaseModel

from runscore_contracts.orgs import DEFAULT_SLUG, NewOrg, NewWebhook
from runscore_contracts.queries.lists import AuditQuery
from runscore_domain.errors import BadBodyError, ConflictError, NotFoundError
from runscore_domain.redaction.masking import redactor_for_rules
from runscore_query.orgs import service
from runscore_query.orgs.form import SettingsForm
from runscore_query.web.paths import parse_row_id
from runscore_query.web.refusals import CHANGED_MEANWHILE, REFUSALS, refusal_in_form_words
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()

# A preview hashes no user's id, so any key will do.
_KEY_FOR_PREVIEWS = UUID(int=0)
_SAMPLE = "Write to name@example.com or call +44 20 7946 0958. The card is 4111 1111 1111 1111, and password=opensesame"


class OrgForm(BaseModel):
    slug: str = ""
    name: str = ""


@router.get("/organisations")
async def organisations_page(viewer: SignedIn) -> Response:
    return viewer.render("organisations.html", form=OrgForm())


@router.post("/organisations")
async def create_org_from_form(form: Annotated[OrgForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_org)
    try:
        new = NewOrg(slug=form.slug.strip(), name=form.name.strip() or None)
        try:
            await viewer.call(service.create_org, new)
        except ConflictError:
            # The conflict is no error if the same form was sent twice.
            stored = {(one.slug, one.name) for one in await viewer.call(service.list_orgs)}
            if (new.slug, new.name or new.slug) not in stored:
                raise
    except REFUSALS as error:
        return viewer.render("organisations.html", form=form, problem=refusal_in_form_words(error))
    return redirect(f"/{new.slug}/members")


async def _render_settings_page(viewer: Viewer, sent: SettingsForm | None = None, **shown: Any) -> Response:
    org = await viewer.call(service.get_org)
    stored = SettingsForm.from_org(org).model_copy(update={"sample": _SAMPLE})
    webhooks = await viewer.call(service.list_webhooks)
    shown = dict.fromkeys(("saved", "preview", "expired", "secret")) | shown
    return viewer.render("settings.html", org=org, stored=stored, sent=sent, webhooks=webhooks, **shown)


@router.get("/settings")
async def settings_page(viewer: SignedIn, saved: str | None = None) -> Response:
    return await _render_settings_page(viewer, saved=saved)


@router.post("/settings")
async def save_settings(form: Annotated[SettingsForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.change_org)
    try:
        if form.part == "webhooks":
            randomness = viewer.repeatable_secret(f"{form.nonce} {form.url}")
            added = await viewer.call(service.add_webhook, NewWebhook(url=form.url), randomness)
            return await _render_settings_page(viewer, secret=added.secret)
        would_be = await viewer.call(service.change_org, form.to_org_change(), dry_run=True)
        if form.do == "preview":
            redactor = redactor_for_rules(would_be.redact, _KEY_FOR_PREVIEWS)
            return await _render_settings_page(
                viewer, form, preview=redactor.masked_text(form.sample) if redactor else form.sample
            )
        now, wanted = (
            SettingsForm.from_org(org).setting_digest(form.part)
            for org in (await viewer.call(service.get_org), would_be)
        )
        if form.was and now not in (form.was, wanted):
            form.was = now
            raise ConflictError(CHANGED_MEANWHILE)
        if would_be.expired_sessions and form.confirmed_days != form.days:
            return await _render_settings_page(viewer, form, expired=would_be.expired_sessions)
        await viewer.call(service.change_org, form.to_org_change())
    except REFUSALS as error:
        return await _render_settings_page(viewer, form, problem=refusal_in_form_words(error))
    return redirect(f"/settings?saved={form.part}#{form.part}")


@router.post("/settings/webhooks/{webhook_id}/remove")
async def remove_webhook_from_form(webhook_id: str, viewer: SignedIn) -> Response:
    with suppress(NotFoundError):
        await viewer.call(service.remove_webhook, parse_row_id(webhook_id, "webhook"))
    return redirect("/settings#webhooks")


@router.post("/settings/delete")
async def delete_org_from_form(form: Annotated[OrgForm, Form()], viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.delete_org)
    if form.slug.strip() != viewer.scope.slug:
        raise BadBodyError(f"Nothing was deleted: type {viewer.scope.slug} to confirm.")
    await viewer.call(service.delete_org)
    return redirect(f"/{DEFAULT_SLUG}/organisations")


@router.get("/audit")
async def audit_page(query: Annotated[AuditQuery, Query()], viewer: SignedIn) -> Response:
    return viewer.render("audit.html", query=query, page=await viewer.call(service.list_changes, query))
