from fastapi import APIRouter

from runscore_query.members import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute

router = APIRouter(tags=["members"], route_class=SmallBodyRoute)
serve(router.get("/permission-sets"), service.list_permission_sets)
serve(
    router.get("/users/defaults"),
    service.get_member_defaults,
    "What a new member gets unless told otherwise.",
)
serve(router.get("/users"), service.list_members, "By address, with the disabled ones.")
serve(router.post("/users", status_code=201), service.add_member, "Nobody can grant what they lack.")
serve(router.get("/users/{user_id}"), service.get_member)
serve(
    router.put("/users/{user_id}"),
    service.replace_member,
    "Replace what a member may do. It holds from their next request.",
)
serve(
    router.delete("/users/{user_id}", dependencies=NO_INPUT),
    service.disable_member,
    "Disable a member, in this organisation only.",
)
serve(router.post("/users/{user_id}/enable"), service.enable_member)
