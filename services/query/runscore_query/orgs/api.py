from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.orgs import ChangedOrg, Org, OrgChange, OrgList, WebhookList
from runscore_contracts.queries.base import DryRun
from runscore_contracts.sessions import Deleted
from runscore_query.orgs import service
from runscore_query.web.input_guards import NO_INPUT, SmallBodyRoute
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["organisations"], route_class=SmallBodyRoute)
serve(router.get("/orgs"), service.list_orgs, into=OrgList)
serve(router.post("/orgs", status_code=201), service.create_org)


@router.get("/orgs/{slug}")
async def get_org(
    slug: str, backends: UsesBackends, scope: Scope = scope_for(service.get_org, org_in_path=True)
) -> Org:
    return await service.get_org(backends, scope)


@router.patch("/orgs/{slug}")
async def change_org(
    slug: str,
    body: OrgChange,
    query: Annotated[DryRun, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.change_org, org_in_path=True),
) -> ChangedOrg:
    """A new retention also needs `sessions:delete`. A dry run changes nothing, and says how much it would delete."""
    return await service.change_org(backends, scope, body, dry_run=query.dry_run)


@router.delete("/orgs/{slug}", dependencies=NO_INPUT)
async def delete_org(
    slug: str, backends: UsesBackends, scope: Scope = scope_for(service.delete_org, org_in_path=True)
) -> Deleted:
    """The instance admin's. Nothing of it can be reached from now on, and a scheduler then removes its data."""
    await service.delete_org(backends, scope)
    return Deleted(deleted=1)


serve(router.get("/webhooks"), service.list_webhooks, into=WebhookList)
serve(router.post("/webhooks", status_code=201), service.add_webhook)
serve(router.delete("/webhooks/{webhook_id}", dependencies=NO_INPUT), service.remove_webhook)
serve(router.get("/audit"), service.list_changes)
