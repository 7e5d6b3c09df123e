import base64
import json
import secrets
from dataclasses import replace
from uuid import UUID

from runscore_contracts import orgs
from runscore_contracts.queries.lists import AuditQuery
from runscore_contracts.sessions import Deleted
from runscore_contracts.states import Permission
from runscore_domain import evaluators as rules
from runscore_domain.errors import BadBodyError, ConflictError
from runscore_domain.redaction.rules import check_rules, split_rules
from runscore_query.forwarding import guarded
from runscore_runtime import sealing
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.connections import Pace
from runscore_store.database.one_transaction import OneTransaction, one_transaction
from runscore_store.database.scope import DEFAULT_ORG_ID, Scope
from runscore_store.records import audit
from runscore_store.records.alerts import destinations
from runscore_store.records.orgs import reads, writes
from runscore_store.records.sessions import deleting, profiling

get_org = guarded(reads.load_org, Permission.SETTINGS_WRITE)


@needs(instance_admin=True)
async def list_orgs(backends: Backends, _: Scope) -> list[orgs.Org]:
    """The instance admin's. Anyone's own are in `/auth/session`."""
    return [reads.org_from_row(row) for row in await reads.load_live_org_rows(backends.database)]


@needs(instance_admin=True)
async def create_org(backends: Backends, scope: Scope, new: orgs.NewOrg) -> orgs.Org:
    """The instance admin's."""
    async with one_transaction(backends.database) as change:
        row = await writes.create_org(change, new.slug, new.name or new.slug)
        in_new_org = replace(scope, org_id=row.id)
        await audit.add_audit_entry(change.held, in_new_org, "organisation.created", row.slug)
    backends.keyring.forget()
    return reads.org_from_row(row)


@needs(instance_admin=True)
async def delete_org(backends: Backends, scope: Scope) -> None:
    if scope.slug == orgs.DEFAULT_SLUG:
        raise ConflictError(
            f"the organisation {orgs.DEFAULT_SLUG} cannot be deleted; prune its sessions instead"
        )
    lanes = [row.lane for row in await backends.evaluators(scope)]
    async with one_transaction(backends.database, Pace.SLOW) as change:
        await writes.mark_org_deleted(change, scope)
        # The entry goes to the default organisation, because the deleted one's audit log is deleted with it.
        in_default_org = replace(scope, org_id=DEFAULT_ORG_ID)
        await audit.add_audit_entry(change.held, in_default_org, audit.ORG_DELETED, scope.slug)
    backends.keyring.forget()
    for lane in lanes:
        await backends.broker.delete_lane(lane)


@needs(Permission.SETTINGS_WRITE)
async def change_org(
    backends: Backends, scope: Scope, wanted: orgs.OrgChange, *, dry_run: bool = False
) -> orgs.ChangedOrg:
    database, changes = backends.database, wanted.model_dump(mode="json", exclude_unset=True)
    if "redact" in changes:
        changes["redact"] = split_rules(wanted.redact or ())
        check_rules(changes["redact"])
    if "prices" in changes:
        changes["prices"] = changes["prices"] or {}
    stored = await reads.load_org(database, scope)
    org, expired = orgs.Org(**dict(stored) | changes), 0
    if days := wanted.retention_days:
        if days != stored.retention_days:
            scope.require(Permission.SESSIONS_DELETE)
        expired = await deleting.count_selected_sessions(
            database, scope, deleting.sessions_past_retention(days), None
        )
    if not dry_run:
        async with one_transaction(backends.database) as change:
            before, org = await writes.change_org(change, scope, changes)
            await _audit_changed_settings(change, scope, before, org)
        backends.keyring.forget()
        repriced = [
            name for name in before.prices | org.prices if before.prices.get(name) != org.prices.get(name)
        ]
        await profiling.mark_sessions_for_repricing(database, scope, repriced)
    return orgs.ChangedOrg(**dict(org), expired_sessions=expired)


async def _audit_changed_settings(
    change: OneTransaction, scope: Scope, before: orgs.Org, after: orgs.Org
) -> None:
    was, now = (org.model_dump(mode="json", exclude_none=True) for org in (before, after))
    for name in orgs.OrgChange.model_fields:
        if was.get(name) != now.get(name):
            detail = " → ".join(json.dumps(org.get(name), ensure_ascii=False) for org in (was, now))
            await audit.add_audit_entry(change.held, scope, "settings.changed", name, detail)


@needs(Permission.SETTINGS_WRITE)
async def list_webhooks(backends: Backends, scope: Scope) -> list[orgs.Webhook]:
    """Where the organisation's alerts are posted, besides any that the environment names."""
    rows = await destinations.load_destinations(backends.database, scope)
    return [orgs.Webhook(**row.model_dump()) for row in rows]


@needs(Permission.SETTINGS_WRITE)
async def add_webhook(
    backends: Backends, scope: Scope, new: orgs.NewWebhook, randomness: bytes | None = None
) -> orgs.CreatedWebhook:
    # Calls with the same `randomness` add the webhook once, and return the same secret each time.
    try:
        url = rules.plain_url(text := new.url.strip())
    except ValueError as error:
        raise BadBodyError(f"url: {error}") from None
    if not scope.is_instance_admin:
        rules.check_allowed(text, backends.settings.allowed_prefixes, "a webhook")
    secret = f"whsec_{base64.b64encode(randomness or secrets.token_bytes()).decode()}"
    webhook_id, rest = UUID(bytes=secret_digest(secret)[:16]), text.partition(url.netloc)[2]
    shown = f"{url.scheme}://{url.netloc.rpartition('@')[2]}/…{rest[len(rest) - min(len(rest) // 2, 4) :]}"
    sealed = sealing.seal(
        backends.settings, sealing.webhook_owner(scope.org_id, webhook_id), json.dumps([text, secret])
    )
    async with one_transaction(backends.database) as change:
        if await destinations.add_destination_if_new(change, scope, webhook_id, shown, sealed):
            await audit.add_audit_entry(change.held, scope, "webhook.added", shown)
    (added,) = (one for one in await list_webhooks(backends, scope) if one.id == webhook_id)
    return orgs.CreatedWebhook(**dict(added), secret=secret)


@needs(Permission.SETTINGS_WRITE)
async def remove_webhook(backends: Backends, scope: Scope, webhook_id: UUID) -> Deleted:
    async with one_transaction(backends.database) as change:
        row = await destinations.remove_destination(change, scope, webhook_id)
        await audit.add_audit_entry(change.held, scope, "webhook.removed", row.shown_url)
    return Deleted(deleted=1)


@needs(Permission.AUDIT_READ)
async def list_changes(backends: Backends, scope: Scope, query: AuditQuery) -> orgs.AuditPage:
    """Who changed what, newest first."""
    return await audit.load_audit_page(backends.database, scope, query)
