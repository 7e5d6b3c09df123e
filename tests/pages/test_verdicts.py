import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from runscore_cli.local.server import free_port
from runscore_query.web.grading import Grader
from runscore_query.web.url_filters import WINDOWS
from tests.support.api import START, event
from tests.support.browser import click_every_figure
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.releases import CRASHES, FAILS, obey, release

ODD = ' a, "b"'


def ago(seconds):
    return (datetime.now(UTC) - START).total_seconds() - seconds


def test_a_comparison_leads_to_a_broken_tasks_runs_and_sets_a_direction(api, evaluator, visit):
    obey(evaluator)
    release(api, "1.9.0", [done(ok=1, cost=1)] * 50, tasks=25)
    release(api, "1.10.0", [done(ok=int(n % 25 >= 8), cost=2, kind="a") for n in range(50)], tasks=25, at=60)
    page = visit(api, "/compare")
    expect(page.get_by_label("Candidate")).to_have_value("1.10.0")
    expect(page.locator("[data-gate=worse]")).to_contain_text("8 tasks worse")
    expect(page.locator("[data-not-compared]")).to_contain_text("kind (not a number)")
    verdict = page.locator("tbody tr", has_text="cost").locator(".badge")
    expect(verdict).to_have_class("badge plain")
    page.get_by_label("Lower is better for cost").click()
    expect(verdict).to_have_text("worse")

    tasks = page.locator("[data-tasks=ok]")
    expect(tasks).to_contain_text("pass^2 0.680")
    expect(tasks.locator("[data-list=broke] a")).to_have_count(8)
    tasks.get_by_role("link", name="t3").click()
    expect(page.locator("[data-side] .badge")).to_have_text(["1.00", "0.00"])
    expect(page.locator("[data-side=candidate]")).to_contain_text(re.compile("Do (3|28)"))

    page.expected.append(400)
    page.goto(f"{api.url}/compare?by=time&baseline=yesterday..&candidate=2026-03-01..2026-03-08")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("Baseline")).to_have_value("yesterday..")


def test_a_real_tasks_runs_show_their_tool_calls(real_runs, visit):
    page = visit(
        real_runs, "/compare?by=environment&baseline=gpt-4o-2024-05-13&candidate=claude-3-7-sonnet-20250219"
    )
    page.locator("[data-list=broke] a").first.click()
    expect(page.locator("[data-side=baseline] summary").first).to_have_text("Tool read_file")


@pytest.mark.parametrize("window", [*WINDOWS, "all"])
def test_every_dot_bar_and_link_of_a_dashboard_lists_what_it_counts(api, evaluator, visit, window):
    obey(evaluator)
    chance = random.Random(1)
    length = {"1h": 1, "24h": 24, "7d": 168, "30d": 720}.get(window, 2160) * 3600
    api.add(
        *(
            event(
                "agent_end",
                ago(length * chance.uniform(0.5, 0.75)),
                f"s{number}",
                release=f"r{number % 2}",
                reply=done(**{ODD: round(chance.random(), 2), "kind": chance.choice("abc")}),
            )
            for number in range(45)
        )
    )
    api.evaluated(45)
    board = api.post(
        "/v1/dashboards", json={"name": "d", "definition": {"filters": {"window": window}}}
    ).json()
    page = visit(api, f"/dashboards/{board['id']}")
    expect(page.locator("[data-as-of]")).to_contain_text("alerts are off")
    expect(page.locator("[data-release]")).to_have_count(2)
    # Three tiles, the link, the dots, the bars and the categories each cover every session.
    assert sum(click_every_figure(page)) == 7 * 45
    page.locator("[data-activity]").first.click()
    expect(page.locator("[data-total]")).to_have_text(re.compile("^[1-9]"))


def test_a_figure_that_counts_a_session_twice_lists_evaluations(api, evaluator, second, visit):
    second.on_post = lambda _: FAILS
    api.post("/v1/evaluators", json={"name": "other", "url": second.url})
    obey(evaluator)
    api.add(
        *(
            event("agent_end", ago(60), f"s{n}", reply=done(**{"a": n / 4, "k:k": "v"}) if n else FAILS)
            for n in range(4)
        )
    )
    api.evaluated(8)
    api.post("/v1/sessions/s1/re-evaluate")
    api.evaluated(10)
    for is_latest, counts in ((True, [4, 8, 3, 5, 3, 3, 1, 1, 1, 3]), (False, [4, 10, 4, 6, 4, 2, 1, 1, 4])):
        definition = {"display": {"latest_per_session": is_latest}}
        board = api.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()
        page = visit(api, f"/dashboards/{board['id']}")
        assert click_every_figure(page) == counts

    bars = page.get_by_role("group", name="Distribution of a").locator("a")
    bars.first.focus()
    page.keyboard.press("ArrowRight")
    expect(bars.nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("[data-category] a")).to_be_focused()


def test_a_comparisons_missing_runs_are_listed_and_a_measure_is_defined_on_its_page(api, evaluator, visit):
    obey(evaluator)
    release(api, "1", [done(cost=1)] * 3 + [FAILS])
    release(api, "2", [done(cost=3)] * 3 + [FAILS] * 2 + [CRASHES] * 3, at=60)
    page = visit(api, "/compare")
    assert click_every_figure(page) == [1, 4, 2, 5, 3]

    page.expected.append(422)
    page.get_by_role("link", name="Measures").click()
    page.get_by_label("Green of cost").fill("1")
    page.get_by_label("Amber of cost").fill("2")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("higher is better, so green (1)")
    page.get_by_label("Which is better for cost").select_option("Lower")
    api.patch("/v1/measures/cost", json={"low": 0, "high": 9})
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    expect(page.get_by_label("High of cost")).to_have_value("9")
    page.goto("/sessions?release=2&status=done")
    expect(page.locator("tbody .badge.bad")).to_have_count(3)


def test_the_dashboard_form_acts_once_and_undoes_nobodys_change(api, evaluator, visit):
    obey(evaluator)
    release(api, "r", [done(tone=1)])
    page = visit(api, "/dashboards/new")
    page.expected.append(422)
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("Which is better for tone").select_option("higher")
    page.get_by_label("Green threshold of tone").fill("0.2")
    page.get_by_label("Amber threshold of tone").fill("0.6")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text(
        "tone: higher is better, so green (0.2) must be at or above"
    )
    page.get_by_label("Green threshold of tone").fill("0.9")
    page.locator("main form").evaluate(
        "form => fetch(location.href, {method: 'POST', body: new URLSearchParams(new FormData(form))})"
    )
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Edit").click()
    (board,) = api.read("/v1/dashboards")["dashboards"]

    api.put(f"/v1/dashboards/{board['id']}", json={"name": "Theirs", "definition": {}})
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since you opened it")
    assert api.read(f"/v1/dashboards/{board['id']}")["name"] == "Theirs"
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="Mine")).to_be_visible()
    saved = api.read(f"/v1/dashboards/{board['id']}")["definition"]["display"]["scores"]
    assert saved == {"tone": {"green": 0.9, "amber": 0.6, "lower_is_better": False}}


def test_a_test_alert_is_sent_once_and_shows_each_destinations_answer(start, second, visit, settings):
    unsent = start("query")
    board = unsent.post("/v1/dashboards", json={"name": "d", "definition": {"alerts": ["failures"]}}).json()
    page = visit(unsent, f"/dashboards/{board['id']}")
    page.get_by_role("button", name="Send a test alert").click()
    expect(page.get_by_text("Sending the test alert")).to_be_visible()
    with ThreadPoolExecutor() as apart_from_playwright:
        apart_from_playwright.submit(move_clock, settings["database_url"], seconds=31).result()
    expect(page.get_by_text("No scheduler sent the test alert")).to_be_visible()

    start(
        "scheduler",
        alert_webhook_urls=f"{second.url}/a,http://127.0.0.1:{free_port()}",
        alert_webhook_secret="s",
    )
    for _ in range(2):
        page.get_by_role("button", name="Send a test alert").click()
    expect(page.get_by_text("Test alert:")).to_have_text(
        [re.compile("1 answered HTTP 200"), re.compile("2 did not")]
    )
    assert [call.json["type"] for call in second.posts] == ["alert.test"]


def test_one_session_dated_far_ahead_leaves_the_others_in_the_timeline(api):
    api.add(*(event("agent_end", at, f"s{at}") for at in (0, 1, 180 * 365 * 86_400)))
    api.evaluated(3)
    timeline = api.read("/v1/evaluations/aggregate", time_field="started_at")["timeline"]
    assert sum(bucket["total"] for bucket in timeline["buckets"]) == 2


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [("a", 0.499, ("0.499", "bad")), ("a", 0.501, ("0.50", "warn")), ("costUsd", 0.03, ("0.03", "plain"))],
)
def test_a_figure_agrees_with_its_colour(key, value, shown):
    assert Grader({}).grade(key, value)[:2] == shown
