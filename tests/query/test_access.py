from fastapi.routing import iter_route_contexts

from runscore_cli.serving import ALL_SERVICES, load_services
from runscore_contracts.orgs import is_slug
from runscore_contracts.states import Permission
from runscore_query import PAGES
from runscore_runtime.http.prefixes import is_a_page
from runscore_runtime.service import build_app
from tests.support.api import Api, event
from tests.support.routes import (
    BODIES,
    DASHBOARD,
    FOR_THE_INSTANCE_ADMIN,
    MAY_DO_NOTHING,
    NOWHERE,
    PERMISSIONS,
    QUERIES,
    SIGNING_IN,
)

ALSO_UNPREFIXED = {
    "POST /events",
    "GET /events",
    "GET /evaluations",
    "GET /evaluations/aggregate",
    "GET /evaluations/environments",
    "GET /evaluation-jobs",
    "GET /sessions/{session_id}/export",
    "POST /sessions/{session_id}/re-evaluate",
}
OPEN = {
    "GET /health",
    "GET /ready",
    "GET /openapi.json",
    "GET /v1/openapi.json",
    "GET /v1/asyncapi.json",
    "GET /metrics",
}


def test_the_table_lists_every_route():
    app = build_app(load_services(*ALL_SERVICES))
    served = {
        f"{method} {route.path.replace(':path', '')}"
        for route in iter_route_contexts(app.routes)
        for method in route.methods - {"HEAD"}
    }
    pages = {
        f"{method} {route.path}" for router in PAGES for route in router.routes for method in route.methods
    }
    listed = (
        {route.replace(" ", " /v1") for route in {*PERMISSIONS, *FOR_THE_INSTANCE_ADMIN, *SIGNING_IN}}
        | ALSO_UNPREFIXED
        | OPEN
    )
    assert served - pages == listed | {
        f"POST /api/public/{path}" for path in ("otel/v1/traces", "scores", "ingestion")
    }


def test_each_route_needs_its_own_permissions_and_no_other(start):
    scoring, api = start(), start("ingest", "query", allowed_urls=NOWHERE)
    api.add_run()
    api.result()
    scoring.stop()
    ids = {
        "name": "own",
        "slug": "default",
        "user_id": api.add_member("member@example.com", **MAY_DO_NOTHING)["id"],
        "webhook_id": api.post("/v1/webhooks", json={"url": NOWHERE}).json()["id"],
        "dashboard_id": api.post("/v1/dashboards", json=DASHBOARD).json()["id"],
        "key_id": api.new_key()["id"],
        "backfill_id": api.post("/v1/backfills").json()["id"],
    }
    api.add(event("error", session_id="failing"))
    ids["group_id"] = api.read("/v1/failures")["groups"][0]["id"]
    lacking = {name: api.new_key(*set(Permission) - {name})["key"] for name in Permission}
    documented = api.read("/openapi.json")["paths"]
    for number, (route, permissions) in enumerate(PERMISSIONS.items()):
        (method, template), needed = route.split(), (permissions or "").split()
        assert documented[f"/v1{template}"][method.lower()]["security"] == [{"key": needed}]
        with_them = api.new_key(*needed or ["labels:add"])["key"]
        for prefix in ("/v1", "") if route in ALSO_UNPREFIXED else ("/v1",):
            api.add(event("agent_start", session_id=f"s{number}{prefix[1:]}"))
            path = prefix + template.format(**ids, session_id=f"s{number}{prefix[1:]}")
            none, wrong, *refused, allowed = (
                api.request(
                    method,
                    path,
                    json=BODIES.get(route),
                    params=QUERIES.get(route),
                    headers={"Authorization": header},
                )
                for header in (
                    "",
                    *(f"Bearer {key}" for key in ("wrong", *map(lacking.get, needed), with_them)),
                )
            )
            assert (none.status_code, wrong.status_code, allowed.is_success) == (
                401,
                200 if "logout" in route else 401,
                True,
            ), route
            assert [(one.status_code, one.json()["required_permission"]) for one in refused] == [
                (403, name) for name in needed
            ]


def test_only_the_instance_admin_lists_makes_and_deletes_organisations(start):
    api = start("query")
    with api.new_org("own") as owner:
        for route in FOR_THE_INSTANCE_ADMIN:
            method, path = route.format(slug="own").split()
            assert (
                owner.request(method, f"/v1{path}").json()["error"] == "only the instance admin may do this"
            )


def test_no_slug_can_be_a_routes_first_word():
    app = build_app(load_services(*ALL_SERVICES))
    first_words = {route.path.split("/")[1] for route in iter_route_contexts(app.routes)}
    assert [word for word in first_words if is_slug(word)] == []
    pages = {route.path for router in PAGES for route in router.routes}
    assert {path.split("/")[1] for path in pages if not is_a_page(path)} == {"sign-in", "sign-out", "static"}


def test_the_probes_and_the_whole_api_document_need_no_key(start):
    with Api(start("query").url, None) as anonymous:
        assert anonymous.read("/health") == anonymous.read("/ready") == {"status": "ok"}
        assert "post" in anonymous.read("/v1/openapi.json")["paths"]["/v1/events"]


def test_there_is_no_built_in_key(start):
    api = start("query", admin_key=None)
    for key in ("", "None", "admin"):
        assert api.get("/evaluations", headers={"Authorization": f"Bearer {key}".strip()}).status_code == 401


def test_what_is_not_there_is_a_json_error_and_never_a_redirect(api):
    for response in (api.get("/v1/evaluations/"), api.export("unknown"), api.re_evaluate("unknown")):
        assert (response.status_code, sorted(response.json())) == (404, ["error", "request_id"])
