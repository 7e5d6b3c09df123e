from fastapi import APIRouter

from runscore_query.members import service
from runscore_query.web.input_guards import NO_BODY, SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["members"], route_class=SmallBodyRoute)
serve(router.get("/permission-sets"), service.list_permission_sets)
serve(router.get("/users/defaults"), service.get_member_defaults)
serve(router.get("/users"), service.list_members)
serve(router.post("/users", status_code=201), service.add_member)
serve(router.get("/users/{user_id}"), service.get_member)
serve(router.put("/users/{user_id}"), service.replace_member)
serve(router.get("/users/{user_id}/keys"), service.list_keys_of_member)
serve(router.delete("/users/{user_id}", dependencies=[NO_BODY]), service.disable_member)
serve(router.post("/users/{user_id}/remove", dependencies=[NO_BODY]), service.remove_member)
serve(router.post("/users/{user_id}/enable"), service.enable_member)
