import csv
import io
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.api import ADMIN_KEY, START, event, eventually
from tests.support.evaluator import Answer, Gate, done, in_turn
from tests.support.samples import SAMPLES

MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"


@pytest.fixture
def api(api, evaluator):
    """Each end carries the evaluator's reply to it."""
    evaluator.on_post = lambda call: call.json["events"][-1]["payload"].get("reply", done(quality=1))
    return api


def hours_ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours) - START).total_seconds()


def finish(api, session_id, reply, hours=1, **fields):
    before = len(api.evaluations(session_id=session_id))
    api.add(event("agent_end", hours_ago(hours) + before, session_id, reply=reply, **fields))
    api.evaluated(before + 1, session_id=session_id)


def listed(page):
    return page.locator("tbody .asked .tail")


def test_signing_in_by_keyboard_returns_to_the_page_that_was_asked_for(api, visit):
    page = visit(api, "/sessions?environment=prod", key=None)
    page.expected.append(401)
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That key is not valid.")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{api.url}/default/sessions?environment=prod")
    cookies = page.context.cookies()
    assert {(one["httpOnly"], one["sameSite"], ADMIN_KEY in one["value"]) for one in cookies} == {
        (True, "Lax", False)
    }

    page.get_by_role("button", name="Theme").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.context.add_cookies(cookies)
    page.goto("/queue")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_stream_updates_in_place_pauses_filters_and_ends_with_its_key(api, visit):
    key = api.new_key("events:read")
    page = visit(api, "/", key["key"])
    rows = page.locator("tbody tr")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.evaluate("window.notReloaded = true")
    api.add(
        event("model_response", 5, model="gpt-4o", content="Hello", input_tokens=63_000, output_tokens=1000)
    )
    expect(rows).to_have_text([re.compile(r"gpt-4o: Hello\s+63,000 in · 1,000 out\s+50% ctx")])
    expect(page.get_by_text("No runs yet")).to_be_hidden()

    page.get_by_role("button", name="Pause").click()
    api.add(event("tool_use", 1, "s2", tool_name="find", environment="prod"))
    # A second page, which is not paused, shows that the first has had its turn to ask for new events.
    with visit(api, "/", key["key"]) as witness:
        for _ in range(2):
            witness.wait_for_event("response", lambda response: "/arrivals" in response.url)
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="Resume").click()
    expect(rows).to_contain_text(["find", "Hello"])
    assert page.evaluate("window.notReloaded")

    page.reload()
    page.get_by_label("Search payloads").fill("FIND")
    page.get_by_label("Environment").select_option("prod")
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile(r"search=FIND"))
    api.add(event("note", 7, text="find"), event("note", 8, text="find me", environment="prod"))
    expect(rows).to_contain_text(["find me", "find"])
    expect(rows).to_have_count(2)

    api.post(f"/v1/keys/{key['id']}/disable")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_grid_grades_scores_explains_their_absence_and_keeps_its_filters_in_the_url(api, visit):
    finish(api, "good", done(quality=0.8, calls=0), 1, environment="prod")
    finish(api, "middling", done(quality=0.5, calls=14), 2, environment="prod")
    finish(api, "bad", done(quality=0.49, **{f"k{n}": 1 for n in range(9)}), 48)
    finish(api, "failed", {"status": "error", "error": "judge down"}, 49)
    api.add(event("agent_start", 0, "running"))
    page = visit(api, "/sessions")
    rows = page.locator("tbody tr")
    for index, tones in enumerate([["good", "plain"], ["warn", "plain"], ["bad", *["good"] * 9]]):
        expect(rows.nth(index).locator(".badge")).to_have_class([f"badge {tone}" for tone in tones])
    expect(rows.nth(3)).to_contain_text("judge down")
    expect(rows.nth(4)).to_contain_text("It has not ended yet.")

    page.get_by_label("Score", exact=True).select_option("quality")
    page.get_by_label("Highest score").fill("0.5")
    page.get_by_label("Highest score").press("Enter")
    expect(page).to_have_url(f"{api.url}/default/sessions?score_filters=quality:..0.5")
    expect(listed(page)).to_have_text(["middling", "bad"])
    page.get_by_label("Time").select_option("24h")
    page.get_by_role("button", name="Apply").click()
    expect(listed(page)).to_have_text(["middling"])
    page.get_by_label("Remove score quality ≤ 0.5").click()
    expect(listed(page)).to_have_text(["good", "middling"])


def test_a_session_reads_as_a_conversation_and_is_re_evaluated_without_a_reload(api, visit, evaluator):
    history = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Add them"}]
    gate = Gate(done(quality=0.9))
    evaluator.on_post = in_turn(
        {**done(quality=0.2), "summary": "Poor", "reasoning": {"quality": "See event 6."}},
        Answer(status=503, headers={"Retry-After": 4}),
        gate,
    )
    api.add(
        event("agent_start", 0, goal="Add them"),
        event("model_request", 1, messages=history),
        event("model_response", 2, content=[{"type": "text", "text": "Asking"}]),
        event("agent_start", 3, agent_id="helper", parent_id="bot"),
        event("tool_use", 4, agent_id="helper", tool_name="add", tool_call_id="c", input="first"),
        event("tool_use", 4, agent_id="helper", tool_name="add", tool_call_id="d", input="second"),
        event("tool_result", 5, agent_id="helper", tool_call_id="d", error="overflow"),
        event("tool_result", 6.5, agent_id="helper", tool_call_id="c", output="three"),
        event(
            "model_request",
            7,
            messages=[*history, {"role": "assistant"}, {"role": "user", "content": "Well?"}],
        ),
        event("agent_end", 8),
    )
    api.result()
    page = visit(api, "/sessions/s1")
    expect(page.locator(".said p")).to_have_text(["Add them", "Asking", "Well?"])
    expect(page.locator(".tool.depth-1")).to_contain_text(
        [re.compile(r"took 2.5 s.*first.*three", re.S), re.compile(r"second.*overflow", re.S)]
    )
    page.locator(".rail").get_by_role("link", name="6", exact=True).click()
    expect(page.locator(".step.failed:has(> :target)")).to_be_visible()
    page.get_by_label("Raw payload of tool_result event 7").click()
    expect(page.locator(".payload")).to_contain_text('"error": "overflow"')
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert download.value.path().read_bytes() == evaluator.posts[0].body

    rail = page.locator(".rail")
    rail.get_by_role("button", name="Re-evaluate").click()
    expect(rail).to_contain_text(re.compile(r"HTTP 503 from evaluator\s+\d attempts? so far"))
    gate.open()
    expect(rail.locator(".standing > .score .badge")).to_have_text("0.90")
    rail.locator(".timeline summary").click()
    expect(rail.get_by_text("Poor")).to_be_visible()
    expect(page.locator(".payload")).to_be_visible()


def test_a_dashboards_whole_life_and_its_figures(api, visit):
    finish(api, "a", done(quality=0.1, cost=9), 30, environment="prod")
    finish(api, "a", done(quality=0.3, cost=1), 30, environment="prod")
    api.add(event("tool_result", hours_ago(3), "b", tool_name="t", error="x", environment="prod"))
    finish(
        api, "b", {**done(quality=0.9, cost=2), "reasoning": {"quality": "event 3"}}, 2, environment="prod"
    )
    finish(api, "failed", {"status": "error", "error": "no"}, 3, environment="prod")
    finish(api, "elsewhere", done(quality=0), 1)
    finish(api, "last-week", done(quality=1), 24 * 8, environment="prod")

    page = visit(api, "/dashboards")
    page.expected.append(422)
    page.get_by_role("link", name="New dashboard").click()
    page.get_by_label("Name").fill("Production")
    for label in ("prod", "quality", "cost"):
        page.get_by_label(label, exact=True).check()
    page.get_by_label("Which is better for cost").select_option("lower")
    page.get_by_label("Green threshold of cost").fill("2")
    page.get_by_label("Score ranges").fill("nonsense")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("'nonsense' is not like")
    page.get_by_label("Score ranges").clear()
    page.get_by_role("button", name="Save").click()

    def check_against_the_api(latest):
        since = datetime.now(UTC) - timedelta(days=7)
        query = {
            "environment": "prod",
            "time_field": "started_at",
            "ts_from": since,
            "latest_per_session": latest,
        }
        aggregate = api.read("/v1/evaluations/aggregate", **query)
        for name, figure in {
            **aggregate["status_counts"],
            "total": aggregate["total"],
            "sessions": 3,
        }.items():
            expect(page.locator(f"[data-figure={name}]")).to_have_text(str(figure))
        assert [stat["key"] for stat in aggregate["score_stats"]] == ["cost", "quality"]
        for stat in aggregate["score_stats"]:
            card = page.locator(f"[data-score={stat['key']}]")
            assert float(card.locator("[data-average]").inner_text()) == pytest.approx(stat["avg"], abs=0.005)
            expect(card).to_contain_text(f"{stat['count']} scored · 1 failed")
        page.get_by_role("link", name="Open in sessions").click()
        expect(page.locator("[data-total]")).to_have_text(f"{aggregate['sessions']} sessions")
        expect(listed(page)).to_have_count(aggregate["sessions"])
        page.go_back()

    check_against_the_api(latest=True)
    expect(page.locator("[data-average]")).to_have_class(["figure good", "figure warn"])
    expect(page.locator("[data-score=quality]")).to_contain_text("▼ 0.4 from 1.00")
    expect(page.locator("[data-figure=tools]")).to_have_text("0 ok · 1 error")

    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Green threshold of cost")).to_have_value("2.0")
    page.get_by_label("Count only each session's latest").uncheck()
    page.get_by_label("Tools").uncheck()
    page.get_by_role("button", name="Save").click()
    check_against_the_api(latest=False)
    expect(page.get_by_text("Top tools")).to_have_count(0)

    page.locator("[data-score=quality] .plot a").last.click()
    # A dashboard that counts every evaluation lists those, and not sessions.
    page.locator("tbody").get_by_role("link", name="b", exact=True).first.click()
    page.locator(".rail").get_by_role("link", name="3", exact=True).click()
    expect(page.locator(".step.failed:has(> :target)")).to_be_visible()

    page.goto("/dashboards")
    expect(page.locator("article")).to_contain_text(re.compile(r"3 sessions.*3 done · 1 error.*0\.43", re.S))
    page.get_by_role("link", name="Production").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No dashboards yet")).to_be_visible()


def test_a_regression_is_drawn_leads_to_its_worst_sessions_and_those_can_be_scored_again(api, visit):
    for release, step in (("1", 0.01), ("2", 0.03)):
        api.add(
            *(
                event("agent_end", 0, f"r{release}-{n}", release=release, reply=done(quality=1 - n * step))
                for n in range(20)
            )
        )
    api.evaluated(40)
    page = visit(api, "/compare")
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"quality.*worse.*-0\.19", re.S))
    page.get_by_role("link", name="Worst sessions").click()
    expect(listed(page)).to_have_text([re.compile(f"r2-{n}\\b") for n in reversed(range(20))])
    page.get_by_role("link", name="Score these again").click()
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"default\s+20\s"))
    page.get_by_role("button", name="Start backfill").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"done.*20 of 20", re.S))
    page.goto("/compare")
    page.get_by_text("By:").click()
    page.get_by_role("link", name="time", exact=True).click()
    expect(page.get_by_text("Nothing to compare yet")).to_be_visible()


def test_a_read_only_key_is_offered_nothing_that_it_may_not_do(api, visit):
    finish(api, "s1", done(quality=1), summary="private words")
    assert "private words" in visit(api, "/sessions/s1").content()
    board = api.post("/v1/dashboards", json={"name": "Shared", "definition": {}}).json()
    page = visit(api, "/", api.new_key("evaluations:read", "dashboards:read")["key"])
    expect(page.get_by_label("Main").get_by_role("link")).to_have_text(
        ["Sessions", "Failures", "Dashboards", "Compare", "Agreement", "Evaluators"]
    )
    for path in ("/sessions/s1", "/dashboards", f"/dashboards/{board['id']}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("1.00")
        expect(page.locator("main").get_by_role("button")).to_have_count(0)
        expect(page.get_by_role("link", name=re.compile("New dashboard|Edit|Export"))).to_have_count(0)
        assert "private words" not in page.content()


def test_keys_are_made_shown_once_and_disabled_and_the_evaluators_page_keeps_itself_fresh(
    api, visit, evaluator
):
    page = visit(api, "/keys")
    page.get_by_label("Name").fill("agent")
    page.get_by_role("button", name="Create key").click()
    secret = {"Authorization": f"Bearer {page.locator('.snippet pre').inner_text()}"}
    assert api.get("/v1/auth/introspect", headers=secret).json()["permissions"] == ["events:add"]
    page.get_by_role("button", name="Disable").click()
    expect(page.locator("tbody .pill")).to_have_text(["active", "disabled"])
    expect(page.locator(".snippet")).to_have_count(0)

    evaluator.on_post = Answer({"error": "busy"}, 503, {"Retry-After": 999})
    page.get_by_role("link", name="Evaluators").click()
    expect(page.locator("h2 .pill")).to_have_text("untried")
    api.add_run()
    expect(page.locator("h2 .pill")).to_have_text("down")
    expect(page.locator("tbody tr")).to_contain_text(
        re.compile(r"s1\s+default\s+pending\s+agent end\s+1.*HTTP 503 from evaluator: busy", re.S)
    )


def test_markup_stays_text_on_every_page_and_in_the_csv(api, visit):
    formula = '=HYPERLINK("http://example.invalid")'
    reply = {
        "status": "done",
        "scores": {MARKUP: -0.5, "word": formula},
        "reasoning": {MARKUP: MARKUP},
        "summary": "@x",
    }
    names = dict.fromkeys(
        ("agent_id", "environment", "release", "tool_name", "output", "goal", "model"), MARKUP
    )
    api.add(*(event(kind, hours_ago(2), MARKUP, **names) for kind in ("agent_start", "tool_result", MARKUP)))
    finish(api, MARKUP, reply, **names)
    finish(api, formula, {"status": "error", "error": MARKUP})
    definition = {"filters": {"agent_id": MARKUP}, "display": {"featured_keys": [MARKUP]}}
    board = api.post(
        "/v1/dashboards", json={"name": MARKUP, "description": MARKUP, "definition": definition}
    ).json()
    api.new_key(name=MARKUP)

    page = visit(api, "/sessions")
    paths = [
        listed(page).get_by_role("link").last.get_attribute("href"),
        "/",
        "/sessions",
        f"/?search={MARKUP}",
    ]
    for path in [
        *paths,
        "/dashboards",
        f"/dashboards/{board['id']}",
        f"/dashboards/{board['id']}/edit",
        "/evaluators",
        "/keys",
    ]:
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

    page.goto("/sessions")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    failed, scored = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    assert (failed["session_id"], failed["error"]) == (f"'{formula}", MARKUP)
    assert (scored[f"score:{MARKUP}"], scored["score:word"], scored["summary"]) == (
        "-0.5",
        f"'{formula}",
        "'@x",
    )


def test_the_pages_of_the_awkward_inputs(api, visit):
    for path in SAMPLES.glob("*.ndjson"):
        api.post("/events", content=path.read_bytes())
    eventually(lambda: not api.sessions(evaluation_state="queued,evaluating"))
    page = visit(api, "/sessions")
    for line in (SAMPLES / "awkward-ids.ndjson").read_text().splitlines():
        session_id = json.loads(line)["session_id"]
        page.goto("/sessions")
        page.get_by_role("link", name=session_id, exact=True).click()
        expect(page.locator("h1")).to_have_text(session_id)
        page.get_by_role("button", name="Re-evaluate").click()
        expect(page.get_by_text("Earlier evaluations")).to_be_visible()

    shown = {
        "big": '{"id": 9007199254740995, "big": 36893488147419103233}',
        "half": "whole 🚀 cut \ufffd",
        "nan": '{"mean": null, "max": null, "note": "NaN"}',
        "nul": r'{"k\u0000": "x\u0000y", "literal": "\\u0000"}',
        "order": re.compile(r"add.*#\d+.*#\d+.*output\s*3.*agent_end", re.S),
    }
    for session_id, text in shown.items():
        page.goto(f"/sessions/{session_id}")
        expect(page.locator(".steps")).to_contain_text(text)
    page.goto("/sessions/team")
    expect(page.locator(".depth-1 .title")).to_have_text(["helper", "helper"])
