from fastapi import APIRouter

from runscore_contracts.access import Secret
from runscore_query.access import service
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute

router = APIRouter(tags=["keys"], route_class=SmallBodyRoute)
serve(router.get("/keys"), service.list_keys, "Every key, oldest first, without its secret.")
serve(
    router.post("/keys", status_code=201),
    service.create_key,
    "A key can grant only the permissions that it has.",
)
serve(
    router.post("/keys/{key_id}/disable"),
    service.disable_key,
    "For good. It stops working everywhere within 5 s.",
)
serve(
    router.post("/keys/{key_id}/regenerate"),
    service.regenerate_key,
    "Replace the secret. The caller must have every permission that the key has.",
    into=Secret,
)
