from fastapi import APIRouter

from runscore_contracts.access import Secret
from runscore_query.access import service
from runscore_query.web.input_guards import NO_BODY, SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["keys"], route_class=SmallBodyRoute)
serve(router.get("/keys"), service.list_keys)
serve(router.post("/keys", status_code=201), service.create_key)
serve(router.get("/keys/{key_id}/descendants"), service.list_descendants_of_key)
serve(router.post("/keys/{key_id}/disable", dependencies=[NO_BODY]), service.disable_key)
serve(router.post("/keys/{key_id}/regenerate"), service.regenerate_key, into=Secret)
