import re
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from runscore_query.failures import pages as failure_pages
from runscore_store.records import stepping
from runscore_store.records.events import reads as event_reads
from runscore_store.records.sessions import searching
from tests.support.api import START, event
from tests.support.browser import click_every_figure
from tests.support.evaluator import done
from tests.support.releases import obey


@pytest.fixture
def shop(api, evaluator):
    """Release 2 has a fault in `refund`, which a third of the runs call."""
    obey(evaluator)
    events, now = [], (datetime.now(UTC) - START).total_seconds()
    for number in range(120):
        name, release, at = f"s{number}", 1 + number // 60, now - 7200 + number
        tool = "look" if number % 3 else "refund"
        fails = release == 2 and tool == "refund"
        events += [
            event(
                "agent_start",
                at,
                name,
                release=release,
                goal=f"It\u2019s order {number}",
                user_id=f"user-{number}",
                tags={"plan": "ab"[number % 2]},
            ),
            event("model_response", at + 0.1, name, model="m", cost_usd=number / 100 if number else None),
            event("tool_use", at + 0.2, name, tool_name=tool, input=number),
            event(
                "tool_result",
                at + 0.3,
                name,
                tool_name=tool,
                error=f"<b>order {number}</b> is locked" if fails else None,
            ),
            event(
                "agent_end", at + 0.4, name, reply=done(ok=int(not fails), kind="stuck" if fails else "fine")
            ),
        ]
    api.add(*events)
    api.evaluated(120)
    return api


def test_the_grid_is_searched_sorted_paged_and_grouped(shop, visit):
    page = visit(shop, "/sessions")
    total, chips = page.locator("[data-total]"), page.locator(".chips li:not(.clear)")
    page.get_by_role("columnheader", name="Cost").get_by_role("link").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"order 119.*\$1.19", re.S))
    page.get_by_role("link", name="Next").click()
    page.get_by_role("link", name="Previous").click()
    expect(page.locator("[data-goal]").first).to_have_text("It\u2019s order 119")
    page.get_by_text("Columns").click()
    page.get_by_role("checkbox", name="Tags").check()
    page.get_by_role("button", name="Show these").click()
    expect(page.locator("tbody tr").first).to_contain_text("plan b")

    for words, count in (("it's order 11", "11 sessions"), ("is locked", "20 sessions")):
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")
        expect(total).to_have_text(count)
    expect(page.locator("mark").first).to_have_text("is locked")

    page.goto("/sessions?score_filters=ok:0.5..")
    page.get_by_label("Lowest score").fill("")
    page.get_by_label("Highest score").fill("0.2")
    page.get_by_role("button", name="Apply").click()
    expect(chips).to_have_text([re.compile("ok ≤ 0.2")])
    page.get_by_label("Lowest score").fill("0.1")
    page.get_by_label("Tag", exact=True).dispatch_event("pointerdown")
    page.get_by_label("Tag", exact=True).select_option("plan:a")
    expect(total).to_have_text("10 sessions")
    page.go_back()
    expect(page.get_by_label("Tag", exact=True)).to_have_value("")
    expect(page.get_by_label("Lowest score")).to_have_value("")
    page.get_by_role("combobox", name="User").press_sequentially("r-117")
    expect(page.locator("#user_id-choices option")).to_have_text(["user-117"])

    page.goto("/sessions?window=24h")
    page.get_by_label("To (UTC)").fill("2020-01-01")
    page.get_by_role("button", name="Apply").click()
    expect(total).to_have_text("0 sessions")
    page.goto("/sessions?tool=refund,look")
    page.get_by_text("Group by").click()
    page.get_by_role("link", name="tool", exact=True).click()
    page.wait_for_url(re.compile("/breakdown"))
    assert click_every_figure(page) == [80, 80, 80, 40, 40, 39, 1]
    page.goto("/breakdown?by=failure")
    assert click_every_figure(page) == [100, 100, 99, 1, 20, 20, 20]


def test_a_failure_opens_at_its_step_and_is_resolved(shop, visit):
    page = visit(shop, "/failures")
    row = page.locator("tr", has_text="<b>order <n></b> is locked")
    expect(row).to_contain_text("rest 1.00")
    assert click_every_figure(page) == [120, 20, 100, 20]
    row.get_by_label("Example 1").click()
    expect(page.locator(".part:target")).to_contain_text("order 117</b> is locked")
    page.go_back()
    row.get_by_role("button", name="Resolve").dblclick()
    expect(page.get_by_role("heading", name="No open failure")).to_be_visible()
    page.get_by_role("link", name="Resolved").click()
    expect(row.get_by_role("button", name="Reopen")).to_be_visible()
    # At a person's speed, the second click comes once the next page is there.
    posted = []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url))
    row.get_by_role("button", name="Reopen").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    expect(row.get_by_role("button", name="Reopen")).to_be_visible()
    assert posted == []


def test_a_comparison_and_a_dashboard_say_why_and_what_it_cost(shop, visit):
    page = visit(shop, "/compare")
    assert click_every_figure(page) == [60, 60, 59, 1, 60]
    page.get_by_label("Also compare", exact=True).select_option("run/errors")
    page.get_by_role("button", name="Apply").click()
    page.get_by_label("Remove errors").wait_for()
    assert page.url.count("baseline=") == 1
    page.get_by_label("Remove errors").click()
    expect(page.get_by_label("Remove errors")).to_have_count(0)
    page.get_by_label("Why? ok").click()
    expect(page.locator("[data-finding]")).to_have_text(
        [re.compile("is locked.* went from 0% to 33%|call refund went from 1 to 0")]
    )
    assert click_every_figure(page) == [20]

    definition = {"display": {"featured_keys": ["ok", "run/cost_usd"]}}
    board = shop.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()
    page.goto(f"/dashboards/{board['id']}")
    expect(page.locator("[data-spend]")).to_contain_text("$71.40")
    assert click_every_figure(page)[-3:] == [80, 20, 40]
    page.get_by_label("Why? ok").click()
    assert click_every_figure(page) == [20]


def test_the_stream_marks_what_it_passes_over_and_says_when_it_is_offline(api, visit):
    api.add(*(event("note", at, agent_id="old") for at in range(101)))
    page = visit(api, "/")
    older, state = (
        page.get_by_role("link", name="Older").get_attribute("href"),
        page.locator("[data-live-state]"),
    )
    page.get_by_role("button", name="Pause").click()
    api.add(*(event("note", -at, agent_id="new", n=at) for at in range(130)))
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("[data-arrivals] tr")).to_have_count(101)
    expect(page.get_by_label("Agent").locator("option")).to_have_text(["Agent", "old", "new"])
    for batch in range(3):
        api.add(*(event("note", 0, n=[batch, at]) for at in range(90)))
        expect(page.locator("[data-arrivals] tr").first).to_have_id(f"row-{231 + 90 * (batch + 1)}")
    expect(page.locator("[data-arrivals] tr")).to_have_count(301)
    assert page.get_by_role("link", name="Older").get_attribute("href") == older
    assert (
        page.request.get(page.get_by_role("link", name="List them").get_attribute("href"))
        .text()
        .count('id="row-')
        == 100
    )

    page.expected += [404, 503]
    page.route("**/arrivals*", lambda route: route.fulfill(status=503))
    expect(state).to_have_text("Offline")
    page.goto("/sessions/s1")
    api.delete("/v1/sessions/s1")
    expect(page.locator("[data-offline]")).to_have_text("This has been deleted.")


@pytest.mark.parametrize("path", ["/sessions", "/"])
def test_a_search_shows_its_newest_matches_and_then_goes_on_to_the_oldest(api, visit, monkeypatch, path):
    for module, name, value in (
        (stepping, "_FIRST_SECS", 0),
        (stepping, "_FURTHER_SECS", 0),
        (searching, "_FIRST_STEP", 7),
        (event_reads, "_FIRST_STEP", 7),
    ):
        monkeypatch.setattr(module, name, value)
    marked = {0, 1, 15, 16, 22, 29}
    api.add(*(event("note", at, f"run-{at:02}", text="a zebra" * (at in marked)) for at in range(30)))

    page = visit(api, f"{path}?search=zebra")
    first = page.request.get(f"{path}?search=zebra").text()
    assert (set(re.findall(r"run-\d\d", first)), "Searched back to" in first) == ({"run-29"}, True)
    names = [f"run-{at:02}" for at in sorted(marked, reverse=True)]
    expect(page.locator("tbody .tail a")).to_have_text(names)
    expect(page.get_by_text("Searched back to")).to_have_count(0)
    if path == "/sessions":
        expect(page.locator("[data-total]")).to_have_text("6 sessions")

    page.goto(f"{path}?search=okapi")
    expect(page.get_by_role("heading", name=re.compile("No (session|event) matches"))).to_be_visible()
    assert page.request.get(f"{path}?search=zebra&found=x").status == 400
    assert page.request.get(f"{path}?search=zebra&reached=x").status == 400


def test_the_failures_of_many_runs_open_on_the_latest(shop, visit, monkeypatch):
    page = visit(shop, "/sessions")
    page.get_by_role("link", name="Failures", exact=True).click()
    expect(page).to_have_url(re.compile("/failures$"))
    monkeypatch.setattr(failure_pages, "_FEW", 10)
    shop.add(event("error", session_id="today", message="out of paper") | {"timestamp": time.time() - 60})
    page.get_by_role("link", name="Failures", exact=True).click()
    expect(page).to_have_url(re.compile(r"/failures\?window=1h$"))
    expect(page.locator("tbody tr")).to_contain_text(["out of paper"])
