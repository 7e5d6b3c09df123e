"""Adding, changing and deleting evaluators, and which sessions each is sent."""

import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runscore_contracts.states import Permission
from runscore_domain.errors import ForbiddenError
from runscore_domain.evaluators import base_url, check_allowed
from tests.support.api import ADMIN_KEY, Api, event, eventually, session_path
from tests.support.clock import move_clock
from tests.support.evaluator import Answer, Gate, done, pending
from tests.support.evaluators import TONE, add, change, end_sessions, wait_for_verdict
from tests.support.servers import sql

TOKEN = "a-token-that-must-stay-secret"


def ids(rows):
    return {row["session_id"] for row in rows}


def states(api, session_id):
    return {name: one["state"] for name, one in api.read(session_path(session_id))["evaluators"].items()}


def test_a_new_evaluator_scores_what_ends_from_then_on_and_a_hanging_one_holds_up_no_other(
    api, second, third
):
    api.add_run("history")
    api.result("history")
    second.on_post = gate = Gate(done(quality=0))
    add(api, "hanging", second)
    add(api, "policy", third)
    end_sessions(api, 50)
    eventually(lambda: len(second.posts) == 8)
    assert len(ids(api.evaluated(50, evaluator="policy"))) == 50
    api.evaluated(51, evaluator="default")
    assert {job["evaluator"] for job in api.jobs()} == {"hanging"}
    assert (api.jobs(evaluator="policy"), api.get("/v1/sessions?evaluator=plicy").status_code) == ([], 400)
    assert states(api, "history") == {"default": "evaluated", "hanging": "open", "policy": "open"}
    gate.open()
    assert len({(row["session_id"], row["evaluator"]) for row in api.evaluated(151)}) == 151
    assert api.read(session_path("s0"))["latest_evaluation"]["evaluator"] == "default"


@pytest.mark.slow
def test_filters_and_samples_choose_the_sessions_and_every_state_can_be_listed(api, second, third):
    add(api, "tenth", second, sample_rate=0.1, filters={"agent_id": "bot"})
    add(api, "half", third, sample_rate=0.5)
    change(api, "default", filters={"release": ["2"]})
    end_sessions(api, 400)
    end_sessions(api, 5, "other", agent_id="other", release="2")
    eventually(lambda: not api.sessions(evaluation_state="queued,evaluating"))
    tenth, half = (ids(api.evaluations(evaluator=name)) for name in ("tenth", "half"))
    assert (25 < len(tenth) < 60, 160 < len(half) < 245, tenth < half) == (True, True, True)
    assert ids(api.evaluations(evaluator="default")) == {f"other{number}" for number in range(5)}

    rows = api.sessions()
    for name in ("default", "tenth", "half", None):
        for state in ("open", "evaluated", "filtered", "not_sampled"):
            if name is None and state in ("open", "evaluated"):
                expected = [row for row in rows if row["evaluation_state"] == state]
            else:
                each = (
                    [one["state"] for its, one in row["evaluators"].items() if name in (its, None)]
                    for row in rows
                )
                expected = [row for row, its_states in zip(rows, each, strict=True) if state in its_states]
            assert ids(api.sessions(evaluator=name, evaluation_state=state)) == ids(expected), (name, state)
    counts = api.read("/v1/evaluators/tenth")["coverage"]
    assert (counts["scored"], counts["not_sampled"], counts["filtered"]) == (len(tenth), 400 - len(tenth), 5)

    def would_score(**filters):
        counted = api.post("/v1/backfills", json={"dry_run": True, **filters}).json()
        return {name: one["total"] for name, one in counted["evaluators"].items()}

    assert would_score() == {"default": 5, "half": len(half), "tenth": len(tenth)}
    assert would_score(evaluator="tenth") == {"tenth": 400}
    left_out = min(ids(rows) - half - ids(api.evaluations()))
    assert api.re_evaluate(left_out).status_code == 409
    assert api.post(session_path("other0", "/re-evaluate?evaluator=tenth")).status_code == 409
    assert api.post(session_path(left_out, "/re-evaluate?evaluator=nobody")).status_code == 404
    assert api.post(session_path(left_out, "/re-evaluate?evaluator=tenth")).status_code == 202
    assert api.result(left_out)["evaluator"] == "tenth"


def test_a_chat_that_settles_is_scored_once_and_can_be_scored_sooner_on_request(start, second):
    api = start(evaluator_endpoint=None)
    add(api, "judge", second, settle_secs=3)
    add(api, "patient", second, settle_secs=3600)
    for turn in range(5):
        api.add(event("agent_end", turn))
        assert eventually(lambda: states(api, "s1")["judge"] == "queued")
    assert api.evaluated(evaluator="judge")[0]["event_count"] == 5
    assert api.post(session_path("s1", "/re-evaluate?evaluator=patient")).status_code == 202
    assert api.evaluated(evaluator="patient")[0]["trigger"] == "manual"
    assert len(second.posts) == 2


def test_a_new_url_clears_the_token_and_has_deferred_jobs_posted_afresh(start, second, third):
    api = start(evaluator_endpoint=None, evaluator_token="only-for-default")
    second.on_post = second.on_poll = pending(next_poll_secs=600)
    assert add(api, "policy", second, token=TOKEN)["has_token"] is True
    api.add_run()
    eventually(lambda: api.jobs(status="polling"))
    assert change(api, "policy", url=third.url, transcript="folded")["has_token"] is False
    assert api.result()["status"] == "done"
    assert second.posts[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert {call.headers.get("authorization") for call in third.posts + third.config_reads} == {None}
    assert (third.polls, third.posts[0].json["folded"]) == ([], True)


def test_deleting_one_keeps_its_results_and_drops_its_jobs(api, second):
    add(api, "policy", second)
    api.add_run("scored")
    api.evaluated(2)
    change(api, "policy", paused=True)
    api.add_run("waiting")
    eventually(lambda: states(api, "waiting") == {"default": "evaluated", "policy": "paused"})
    assert api.delete("/v1/evaluators/policy").json() == {"deleted": 1}
    assert (api.jobs(), api.state("waiting"), api.get("/v1/evaluators/policy").status_code) == (
        [],
        "evaluated",
        404,
    )
    assert states(api, "scored") == {"default": "evaluated", "policy": "evaluated"}
    add(api, "policy", second)
    api.add_run("later")
    assert ids(api.evaluated(2, evaluator="policy")) == {"scored", "later"}


def test_what_cannot_be_set_is_refused_by_name(start):
    api = start("query", secret_key=None)
    add(api, "taken", "http://127.0.0.1:1")
    for fields, status, cause in [
        ({"name": "taken"}, 409, "already"),
        ({"name": "default"}, 409, "EVALUATOR_ENDPOINT"),
        *(({"name": name}, 422, "name") for name in ("run", "label", "Tone", "-a", "a" * 41, "a\n", "")),
        *(
            ({"url": url}, 422, "url")
            for url in ("ftp://a", "a:1", "http://u:p@a", "http://a?key=1", "http://a/../b")
        ),
        ({"token": TOKEN}, 422, "SECRET_KEY"),
        ({"sample_rate": 10}, 422, "sample_rate"),
        ({"max_per_minute": 0}, 422, "max_per_minute"),
        ({"filters": {"evaluator_version": "1"}}, 422, "filters"),
        ({"filters": {"agent_id": []}}, 422, "agent_id is empty"),
        ({"judge": {"criteria": {"a": "b"}}}, 422, "model"),
        ({"judge": TONE | {"criteria": {"a": {"question": "b", "kind": "choice"}}}}, 422, "choices"),
        ({"smaple_rate": 1}, 422, "smaple_rate"),
    ]:
        refused = api.post("/v1/evaluators", json={"name": "new", "url": "http://127.0.0.1:1", **fields})
        assert (refused.status_code, cause in refused.json()["error"]) == (status, True), refused.text
    assert api.patch("/v1/evaluators/default", json={"url": "http://127.0.0.1:1"}).status_code == 422
    assert api.delete("/v1/evaluators/default").status_code == 409
    assert [one["name"] for one in api.read("/v1/evaluators")["evaluators"]] == ["default", "taken"]


def test_only_the_instance_admin_aims_outside_the_allowed_urls(start, second, third):
    admin = start("ingest", "query", allowed_urls=f"{second.url}/rules")
    admin.add_run()
    add(admin, "theirs", third, token=TOKEN)
    with Api(admin.url, admin.new_key(*Permission)["key"]) as api:
        add(api, "mine", f"{second.url}/rules/v2")
        change(api, "theirs", url=third.url, sample_rate=0.5)
        outside = {"url": f"{third.url}/other"}
        for refused in (
            api.post("/v1/evaluators", json={"name": "new", **outside}),
            api.patch("/v1/evaluators/mine", json=outside),
            api.post("/v1/evaluators/try", json=outside),
            api.post("/v1/evaluators/try", json={"name": "theirs", "judge": TONE}),
            api.post("/v1/evaluators/try", json={"name": "theirs", **outside}),
        ):
            assert (refused.status_code, "ALLOWED_URLS" in refused.text) == (403, True)
        api.post("/v1/evaluators/try", json={"name": "theirs", "url": f"{second.url}/rules"})
    assert (third.posts, [call.headers.get("authorization") for call in second.posts]) == ([], [None])


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://API.example.com:443/v1/", True),
        ("https://api.example.com/v1/deployments/a?api-version=1", True),
        ("https://api.example.com/v10", False),
        ("https://api.example.com.example.org/v1", False),
        ("https://api.example.com:8443/v1", False),
        ("http://api.example.com/v1", False),
        ("https://api.example.com@example.org/v1", False),
        ("https://api.example.com\\@example.org/v1", False),
        ("https://api.example.com/v1/../admin", False),
        ("https://api.example.com/v1/%2E%2E/admin", False),
    ],
)
def test_a_prefix_is_compared_as_a_parsed_url(url, is_allowed):
    try:
        check_allowed(base_url(url, is_a_judges=True), ["https://api.example.com/v1"], "it")
    except (ValueError, ForbiddenError):
        assert not is_allowed
    else:
        assert is_allowed


def test_a_token_is_in_no_reply_page_log_span_or_table_though_the_evaluator_echoes_it(
    start, settings, second, caplog
):
    caplog.set_level(logging.DEBUG, "runscore")
    exported = spans_from_now()
    api = start(evaluator_endpoint=None)
    second.on_config = Answer({"error": f"bad token {TOKEN}"}, 401)
    second.on_post = lambda call: (
        Answer({"error": {"message": TOKEN, "code": TOKEN}}, 401)
        if "completions" in call.path
        else {"status": "error", "error": call.headers["authorization"]}
    )
    seen = [
        add(api, "policy", second, token=TOKEN),
        add(api, "judge", second, token=TOKEN, judge=TONE, settle_secs=0),
    ]
    api.add_run()
    seen += api.evaluated(2), wait_for_verdict(api, "judge", "token_refused")
    seen.append(api.post("/v1/evaluators/try", json={"name": "policy"}).text)
    seen.append(
        api.post("/v1/evaluators", json={"name": "x", "url": second.url, "token": f"{TOKEN}\x01"}).text
    )
    api.post("/sign-in", data={"key": ADMIN_KEY})
    for path in (
        "/v1/evaluators",
        "/v1/status",
        "/metrics",
        "/evaluators",
        "/evaluators/judge/edit",
        "/sessions/s1",
    ):
        seen.append(api.get(path).raise_for_status().text)
    url = settings["database_url"]
    for (table,) in sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        seen += sql(url, f"SELECT one::text FROM {table} AS one")
    everything = (
        f"{[*map(str, seen)]} {caplog.text} {[span.to_json() for span in exported.get_finished_spans()]}"
    )
    exported.shutdown()
    assert ("Bearer [token]" in everything, "dispatch" in everything) == (True, True)
    assert (TOKEN in everything, TOKEN.encode().hex() in everything) == (False, False)


def spans_from_now():
    exporter = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    return exporter


def test_a_dispatcher_with_another_secret_key_calls_nothing_and_the_verdict_says_so(start, settings, second):
    api = start("ingest", "scheduler", "query", evaluator_endpoint=None)
    start("dispatcher", evaluator_endpoint=None, secret_key="another-secret-key-0123456789abcdef")
    add(api, "policy", second, token=TOKEN)
    api.add_run()
    move_clock(settings["database_url"], seconds=20)
    health = wait_for_verdict(api, "policy", "token_unreadable")
    assert ("another SECRET_KEY" in health["detail"], "dispatcher" in health["fix"]) == (True, False)
    assert second.posts == []
