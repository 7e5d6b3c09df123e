from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.orgs import (
    AuditPage,
    ChangedOrg,
    CreatedWebhook,
    NewOrg,
    NewWebhook,
    Org,
    OrgChange,
    OrgList,
    WebhookList,
)
from runscore_contracts.queries.base import DryRun
from runscore_contracts.queries.lists import AuditQuery
from runscore_contracts.sessions import Deleted
from runscore_query.orgs import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.paths import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["organisations"], route_class=SmallBodyRoute)


@router.get("/orgs")
async def list_orgs(backends: UsesBackends, scope: Scope = scope_for(service.every)) -> OrgList:
    """The instance admin's. Anyone's own are in `/auth/session`."""
    return OrgList(orgs=await service.every(backends, scope))


@router.post("/orgs", status_code=201)
async def create_org(body: NewOrg, backends: UsesBackends, scope: Scope = scope_for(service.create)) -> Org:
    """The instance admin's."""
    return await service.create(backends, scope, body)


@router.get("/orgs/{slug}")
async def get_org(
    slug: str, backends: UsesBackends, scope: Scope = scope_for(service.get, of_the_slug=True)
) -> Org:
    return await service.get(backends, scope)


@router.patch("/orgs/{slug}")
async def change_org(
    slug: str,
    body: OrgChange,
    query: Annotated[DryRun, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.change, of_the_slug=True),
) -> ChangedOrg:
    """A new retention also needs `sessions:delete`. A dry run changes nothing, and says how much it would delete."""
    return await service.change(backends, scope, body, dry_run=query.dry_run)


@router.delete("/orgs/{slug}", dependencies=NO_INPUT)
async def delete_org(
    slug: str, backends: UsesBackends, scope: Scope = scope_for(service.delete, of_the_slug=True)
) -> Deleted:
    """The instance admin's. Nothing of it can be reached from now on, and a scheduler then removes its data."""
    await service.delete(backends, scope)
    return Deleted(deleted=1)


@router.get("/webhooks")
async def list_webhooks(backends: UsesBackends, scope: Scope = scope_for(service.webhooks)) -> WebhookList:
    """Where the organisation's alerts are posted, besides any that the environment names."""
    return WebhookList(webhooks=await service.webhooks(backends, scope))


@router.post("/webhooks", status_code=201)
async def add_webhook(
    body: NewWebhook, backends: UsesBackends, scope: Scope = scope_for(service.add_webhook)
) -> CreatedWebhook:
    return await service.add_webhook(backends, scope, body)


@router.delete("/webhooks/{webhook_id}", dependencies=NO_INPUT)
async def remove_webhook(
    webhook_id: str, backends: UsesBackends, scope: Scope = scope_for(service.remove_webhook)
) -> Deleted:
    await service.remove_webhook(backends, scope, row_id(webhook_id, "webhook"))
    return Deleted(deleted=1)


@router.get("/audit")
async def list_changes(
    query: Annotated[AuditQuery, Query()], backends: UsesBackends, scope: Scope = scope_for(service.changes)
) -> AuditPage:
    """Who changed what, newest first."""
    return await service.changes(backends, scope, query)
