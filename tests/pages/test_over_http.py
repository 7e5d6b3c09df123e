"""What a browser would never send, and what needs none."""

import csv
import re

import pytest

from runscore_contracts.dashboards import Display
from runscore_contracts.states import Permission
from runscore_query import PAGES
from runscore_query.sessions.lines import short_digest
from runscore_query.web.grading import Grader
from tests.support.api import Api, event
from tests.support.evaluator import done
from tests.support.page_routes import (
    FOR_THE_INSTANCE_ADMIN,
    NEED_NOTHING,
    NEEDS,
    QUERIES,
    SHOW_WHAT_IS_ALLOWED,
    form_for,
    new_review,
)
from tests.support.servers import sql
from tests.support.simulated import RUNS


def test_the_table_lists_every_page():
    served = {
        f"{method} {route.path}" for router in PAGES for route in router.routes for method in route.methods
    }
    assert {
        route for route in served if not route.startswith("HEAD")
    } == NEEDS.keys() | SHOW_WHAT_IS_ALLOWED | NEED_NOTHING | FOR_THE_INSTANCE_ADMIN


WHAT_A_FORM_MAKES = "SELECT " + ", ".join(
    f"(SELECT count(*) FROM {table})"
    for table in ("audit_entries", "api_keys", "dashboards", "evaluators", "jobs", "labels", "reviews")
)


def secret_in(page):
    return re.findall(r"rs_\w+", page.text)


def test_each_page_needs_a_sign_in_and_its_permissions_and_a_form_needs_its_token_and_acts_once(
    start, signed_in, settings
):
    scoring, api = start(), start("query")
    scoring.add_run(goal="Hello", task_id="t", error="It broke")
    api.result()
    scoring.stop()
    board = api.post("/v1/dashboards", json={"name": "d", "definition": {}}).json()
    ids = {"session_id": "s1", "dashboard_id": board["id"], "key_id": api.new_key()["id"]}
    ids |= {"event_id": 1, "digest": short_digest("Hello")}
    ids["name"] = api.post("/v1/evaluators", json={"name": "own", "url": "http://127.0.0.1:1"}).json()["name"]
    ids["group_id"] = api.read("/v1/failures")["groups"][0]["id"]
    ids["backfill_id"] = api.post("/v1/backfills").json()["id"]
    ids["user_id"] = api.add_member("member@example.com")["id"]
    ids["webhook_id"] = api.post("/v1/webhooks", json={"url": "http://127.0.0.1:1"}).json()["id"]
    ids |= {"label_id": 1, "review_id": new_review(signed_in(api))}
    lacking = {name: signed_in(api, api.new_key(*set(Permission) - {name})["key"]) for name in Permission}
    for route, needed in NEEDS.items():
        method, path = route.format(**ids).split()
        allowed = signed_in(api, api.new_key("keys:read", *needed)["key"])
        assert api.request(method, path).headers["location"].startswith("/sign-in"), route
        for browser in map(lacking.get, needed):
            refused = browser.request(method, path, data=form_for(browser), params=QUERIES.get(route))
            # A form that would grant too much comes back, to be mended.
            assert refused.status_code == 403 or "this key lacks" in refused.text, route
        form = form_for(allowed) | ({} if "settings" in route else {"do": "count"})
        if method == "POST":
            assert allowed.post(path, data=form | {"csrf": browser.csrf}).status_code == 403, route
            assert (
                allowed.post(path, data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
            ), route
        answer = allowed.request(method, path, data=form, params=QUERIES.get(route))
        assert answer.status_code in (200, 303), route
        if method == "POST":
            counts = sql(settings["database_url"], WHAT_A_FORM_MAKES)
            again = allowed.post(path, data=form)
            assert (again.status_code, secret_in(again)) == (answer.status_code, secret_in(answer)), route
            # Only its page gives it the id that makes it one.
            assert sql(settings["database_url"], WHAT_A_FORM_MAKES) == counts or route == "POST /backfill", (
                route
            )
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")

    outsider = signed_in(api, api.new_key("keys:read")["key"])
    assert outsider.get("/").headers["location"] == "/default/keys"
    assert outsider.get("/sessions/s1").status_code == 403
    owner = signed_in(api, api.new_key(*Permission)["key"])
    for route in FOR_THE_INSTANCE_ADMIN:
        assert owner.post(route.format(**ids).split()[1], data=form_for(owner)).status_code == 403
    assert "quality" in signed_in(api).get("/sessions/s1").text
    assert "quality" not in lacking["evaluations:read"].get("/sessions/s1").text
    assert signed_in(api).get("/v1/sessions").status_code == 401


def test_a_link_works_once_and_leads_only_to_this_site(start):
    api = start("query")
    for destination in (
        "//example.invalid",
        "/\\example.invalid",
        "https://example.invalid",
        "/\t/example.invalid",
    ):
        link = api.post("/v1/auth/sign-in-link").json()["path"]
        with Api(api.url, None) as first, Api(api.url, None) as second:
            token = link.partition("=")[2]
            assert (
                first.post("/sign-in", data={"token": token, "next": destination}).headers["location"] == "/"
            )
            assert "has been used" in second.get(link).text
            assert (first.get("/").status_code, second.get("/").status_code) == (200, 303)


def test_a_sign_in_ends_when_its_key_gets_a_new_secret(start, signed_in):
    api = start("query")
    key = api.new_key("keys:read")
    holder, admin = signed_in(api, key["key"]), signed_in(api)
    api.post(f"/v1/keys/{key['id']}/regenerate")
    assert holder.get("/keys").status_code == 303
    api.stop()
    start("query", admin_key="another-admin-key", port=api.base_url.port)
    assert admin.get("/keys").status_code == 303


@pytest.mark.parametrize(
    "path", ["/sessions?window=soon", "/sessions?colour=red", "/?cursor=x", "/sessions/s1?page=0"]
)
def test_a_bad_url_is_a_page_that_names_the_parameter(start, signed_in, path):
    answer = signed_in(start("query")).get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (400, "text/html; charset=utf-8")
    assert re.search(r"\?(\w+)", path)[1] + ":" in answer.text


def test_a_long_session_is_shown_a_page_at_a_time_and_a_link_finds_its_step(start, signed_in):
    api = start("ingest", "query")
    api.add(
        *(
            event(("tool_use", "tool_result")[at % 2], at, tool_call_id="c", input=f"in-{at}.")
            for at in range(10_000)
        )
    )
    api.add(event("note", 1, text="x" * 300_000))
    browser = signed_in(api)
    first = browser.get("/sessions/s1").text
    assert (
        first.count('<li class="step'),
        "Page 1 of 26" in first,
        "Show 298,812 more characters" in first,
    ) == (
        200,
        True,
        True,
    )
    found = browser.get("/sessions/s1?at=7002").text
    assert ('id="event-7002"' in found, "in-7000." in found, "no result" in found) == (True, True, False)


def test_the_csv_has_every_session_of_the_slice(simulated_runs, signed_in):
    text = signed_in(simulated_runs).get("/sessions.csv?score_filters=reward:1..").content.decode("utf-8-sig")
    columns = ("session_id", "environment", "event_count", "score:reward")
    rows = [tuple(map(row.get, columns)) for row in csv.DictReader(text.splitlines())]
    assert sorted(rows) == sorted(
        (run.session_id, run.environment, str(len(run.events)), "1") for run in RUNS if run.reward
    )
    assert len(rows) > len(simulated_runs.read("/v1/sessions", limit=len(rows))["sessions"]), (
        "one page held it"
    )


def test_any_score_can_be_drawn(api, evaluator, signed_in):
    scores = {
        "huge": 1.7e308,
        "low": -1.7e308,
        "tiny": 5e-324,
        "big": 10**400,
        "zero": 0,
        "a,b": 0.5,
        "": 1,
        "list": [1],
    }
    evaluator.on_post = done(**scores)
    api.add_run()
    api.result()
    definition = {"filters": {"window": "all"}, "display": {"featured_keys": [*scores, "absent"]}}
    board = api.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()
    browser = signed_in(api)
    for path in ("/sessions", "/sessions/s1", "/dashboards", f"/dashboards/{board['id']}"):
        answer = browser.get(path)
        assert (answer.status_code, re.findall(r"\b(?:nan|inf)\b", answer.text)) == (200, []), path


def test_saving_from_the_form_keeps_what_the_form_does_not_show(start, signed_in):
    api = start("query")
    definition = {"filters": {"evaluator_version": "v2"}, "display": {"own": 1}}
    board = api.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()
    browser = signed_in(api)
    browser.post(f"/dashboards/{board['id']}/edit", data={"csrf": browser.csrf, "name": "renamed"})
    saved = api.read(f"/v1/dashboards/{board['id']}")
    assert (
        saved["name"],
        saved["definition"]["filters"]["evaluator_version"],
        saved["definition"]["display"]["own"],
    ) == ("renamed", "v2", 1)


@pytest.mark.parametrize(
    ("display", "key", "tones"),
    [
        ({}, "unit", "bad bad warn good"),
        ({}, "count", "plain plain plain plain"),
        ({"thresholds": {"green": 0.5, "amber": 0.2}}, "unit", "bad warn good good"),
        ({"scores": {"unit": {"lower_is_better": True}}}, "unit", "good good warn bad"),
        ({"thresholds": {"lower_is_better": True}}, "unit", "good good warn bad"),
        (
            {"scores": {"count": {"lower_is_better": True, "green": 0, "amber": 0.5}}},
            "count",
            "good warn warn bad",
        ),
    ],
)
def test_a_score_is_coloured_by_its_thresholds_and_direction(display, key, tones):
    grader = Grader({}, Display(**display), frozenset({"count"}))
    assert [grader.grade(key, value).tone for value in (0, 0.2, 0.5, 0.8)] == tones.split()
