"""Driven by the route tables, which other tests hold against what is served: a new route fails until it is here."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sqlmodel import SQLModel

from runscore_query.sessions.lines import short_digest
from tests.support import page_routes, routes
from tests.support.api import Api, event, eventually
from tests.support.evaluator import done
from tests.support.labelled import label, post
from tests.support.servers import holding, sql
from tests.support.spans import agent, export

MARK = "zebrafish"
API = {route.replace(" ", " /v1"): route for route in routes.PERMISSIONS}
PAGES = [*page_routes.NEEDS, *sorted(page_routes.SHOW_WHAT_IS_ALLOWED)]
OWN_IDS = (
    "dashboard_id",
    "key_id",
    "backfill_id",
    "user_id",
    "webhook_id",
    "group_id",
    "event_id",
    "slug",
    "review_id",
    "label_id",
)
CHANGES_BY_ITSELF = re.compile(
    r"\d{4}-\d\d-\d\d[T ][\d:.%A]+|[0-9a-f]{8}-[0-9a-f-]{27}|\b\d\d:\d\d(:\d\d)?|cursor=[\w%.-]+"
    r'|"(?:next_)?cursor":("[^"]*"|\d+)|\d+(\.\d+)? m?s\b| (?:x|cx|x1|x2|width)="[^"]*"'
)


def fill(api, browser, server, word, runs):
    """Sessions, traces, evaluators and dashboards have the same names in each. Only `word` differs."""
    server.on_post = done(quality=len(word) / 10, kind=word, **{word: 1}) | {
        "summary": word,
        "evaluator_version": word,
    }
    made = api.post("/v1/evaluators", json={"name": "same", "url": server.url}).raise_for_status()
    api.post("/v1/evaluators", json={"name": word, "url": server.url, "filters": {"agent_id": ["nobody"]}})
    names = dict.fromkeys(
        ["release", "environment", "user_id", "model", "tool_name", "error_type", "hook_name"], word
    )
    for session_id in ["same", *(f"{word}-{number}" for number in range(runs))]:
        api.add(
            event("agent_start", 0, session_id, **names, goal="Hello", task_id="t", tags={word: word}),
            event("model_response", 1, session_id, **names, content=word, input_tokens=5, output_tokens=5),
            event("tool_result", 2, session_id, **names, error=f"{word} broke"),
            event("agent_end", 3, session_id, **names),
        )
    api.post("/v1/traces", json=export(agent(1, None, word), service__version=word))
    api.evaluated(runs + 2)
    backfill = api.post("/v1/backfills", json={"agent_id": word}).json()
    eventually(lambda: api.read(f"/v1/backfills/{backfill['id']}")["status"] == "done")
    eventually(lambda: api.read("/v1/evaluators/same")["health"]["verdict"] == "healthy")
    eventually(
        lambda: (
            api.read(f"/v1/evaluators/{word}")["checked_at"] and api.read("/v1/evaluators/same")["checked_at"]
        )
    )
    api.put(f"/v1/measures/{word}", json={"lower_is_better": True}).raise_for_status()
    board = {"name": "same", "description": word, "definition": {"filters": {"window": "all"}}}
    post(api, label("same", True, "quality", author=word, comment=word), label("same", word, word))
    return {
        "review_id": page_routes.new_review(browser),
        "label_id": api.read("/v1/labels")["labels"][0]["id"],
        "slug": api.read("/v1/auth/introspect")["org"],
        "session_id": "same",
        "name": made.json()["name"],
        "digest": short_digest("Hello"),
        "event_id": api.events(session_id="same")[0]["id"],
        "dashboard_id": api.post("/v1/dashboards", json=board).json()["id"],
        "key_id": api.new_key(name=word)["id"],
        "backfill_id": backfill["id"],
        "user_id": api.add_member(f"{word}@example.com")["id"],
        "webhook_id": api.post("/v1/webhooks", json={"url": f"{server.url}/hook"}).json()["id"],
        "group_id": api.read("/v1/failures")["groups"][0]["id"],
    }


def in_our_words(fields):
    """Here the score is not the environment's evaluator's."""
    named = {name: "same/quality" for name in ("measure", "score") if (fields or {}).get(name) == "quality"}
    return fields and fields | named


def rows_of(url, slug):
    """Less what the services note as time goes by."""
    ticking = "'{checked_at,last_good_at,bad_share,served_at}'::text[]"
    return {
        name: sql(
            url,
            f"SELECT (to_jsonb(t) - {ticking})::text FROM {name} t"
            " WHERE org_id = (SELECT id FROM orgs WHERE slug = $1) ORDER BY 1",
            slug,
        )
        for name, table in SQLModel.metadata.tables.items()
        if "org_id" in table.c
    }


def test_no_route_or_page_of_one_organisation_reveals_or_changes_anything_of_another(
    start, settings, evaluator, second, third, signed_in
):
    allowed = ",".join([second.url, third.url, routes.NOWHERE])
    admin, url = start(allowed_urls=allowed), settings["database_url"]
    with closing(admin.new_org("ours")) as ours, closing(admin.new_org(MARK)) as theirs:
        browser, their_browser = (
            signed_in(one, one.headers["authorization"].split()[1]) for one in (ours, theirs)
        )
        our_ids = fill(ours, browser, second, "ours", runs=2)

        def ask(route, ids, **options):
            method, path = route.format(**ids).split()
            if route in API:
                body, query = (
                    in_our_words(table.get(API[route])) for table in (routes.BODIES, routes.QUERIES)
                )
                return ours.request(method, path, json=body, params=query, **options)
            form = in_our_words(page_routes.form_for(browser)) | (
                {} if "settings" in route else {"do": "count"}
            )
            query = in_our_words(page_routes.QUERIES.get(route))
            return browser.request(method, f"/{ids['slug']}{path}", data=form, params=query)

        def all_that_we_read():
            eventually(lambda: not sql(url, "SELECT FROM stale_days UNION ALL SELECT FROM session_changes"))
            read = {route: ask(route, our_ids) for route in [*API, *PAGES] if route.startswith("GET")}
            assert [route for route, answer in read.items() if answer.is_error] == []
            return {route: CHANGES_BY_ITSELF.sub("", answer.text) for route, answer in read.items()}

        alone = all_that_we_read()
        their_ids = fill(theirs, their_browser, third, MARK, runs=5)
        assert all_that_we_read() == alone
        their_rows = rows_of(url, MARK)
        assert (len(evaluator.posts), [call for call in second.posts if MARK.encode() in call.body]) == (
            0,
            [],
        )

        nobodys = dict.fromkeys(OWN_IDS, uuid.UUID(int=7)) | {
            "event_id": 10**9,
            "label_id": 10**9,
            "group_id": "0" * 16,
            "slug": "none",
        }
        for route in [*API, *PAGES]:
            for name in (
                name for name in OWN_IDS if f"{{{name}}}" in route or (name == "slug" and route in PAGES)
            ):
                foreign, unknown = (ask(route, our_ids | {name: ids[name]}) for ids in (their_ids, nobodys))
                assert foreign.status_code == unknown.status_code, route
                assert foreign.status_code == 404 or foreign.headers["location"].startswith("/ours/"), route
                assert MARK not in foreign.text, route
                assert route in PAGES or foreign.json()["error"] == unknown.json()["error"], route
            # These two are about whoever asks, and about no organisation.
            if route in API and not route.endswith(("auth/logout", "auth/session")):
                for header in ("X-Runscore-Org", "X-AgentEye-Org"):
                    assert ask(route, our_ids, headers={header: MARK}).status_code == 403, route
        for path in ("/v1/events", "/v1/evaluations", "/v1/sessions", "/v1/audit"):
            cursor = theirs.read(path, limit=1)["next_cursor"]
            assert MARK not in ours.get(path, params={"cursor": cursor}).text

        # What deletes goes last, so that the rest have something to work on.
        for route in sorted(
            [*API, *PAGES], key=lambda route: bool(re.search("DELETE|delete|disable", route))
        ):
            answer = ask(route, our_ids)
            assert (answer.status_code < 500, MARK in answer.text) == (True, False), route
        eventually(lambda: ours.post("/v1/prune?before=2999-01-01").json()["remaining"] == 0)
        ours.post(f"/v1/prune?user_id={MARK}")
        assert admin.delete("/v1/orgs/ours").status_code == 200
        eventually(lambda: not sql(url, "SELECT FROM sessions WHERE session_id LIKE 'ours%'"))
        now = rows_of(url, MARK)
        assert [
            (old, new)
            for name in now
            for old, new in zip(their_rows[name], now[name], strict=True)
            if old != new
        ] == []


def test_the_admins_key_picks_an_organisation_by_either_header_and_the_api_has_no_slug(api):
    api.post("/v1/orgs", json={"slug": "team"})
    api.post("/events", json=event("agent_start"), headers={"X-AgentEye-Org": "team"})
    assert api.sessions() == []
    assert len(api.get("/v1/sessions", headers={"X-Runscore-Org": "team"}).json()["sessions"]) == 1
    assert api.get("/v1/sessions", headers={"X-Runscore-Org": "none"}).status_code == 403
    for path in ("/team/v1/sessions", "/team/sessions/s1/export", "/team/metrics"):
        assert api.get(path).status_code == 404


def test_the_heavy_reads_of_one_leave_connections_for_another(start, settings):
    api = start("query")
    with closing(api.new_org("other")) as other, ThreadPoolExecutor(30) as pool, Api(api.url) as heavy:
        with holding(settings["database_url"], "LOCK TABLE dashboards"):
            stuck = [pool.submit(heavy.get, "/v1/dashboards") for _ in range(30)]
            waiting = (
                "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
            )
            eventually(lambda: len(sql(settings["database_url"], waiting)) >= 14)
            assert other.sessions() == []
            assert not any(one.done() for one in stuck)
        assert {one.result().status_code for one in stuck} == {200}


def test_work_that_fails_for_one_organisation_is_not_shown_to_another(start, second, monkeypatch):
    monkeypatch.setattr("runscore_runtime.faults._LASTING_SECS", 0)
    api = start("query", "dispatcher", secret_key="not-the-key-that-it-was-saved-under")
    with closing(start("query", allowed_urls=second.url).new_org("other")) as other:
        other.post("/v1/evaluators", json={"name": MARK, "url": second.url, "token": "t"}).raise_for_status()
        eventually(lambda: MARK in str(other.read("/v1/status")["faults"]))
    assert MARK not in api.get("/v1/status").text + api.get("/ready").text
