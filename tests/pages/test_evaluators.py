"""The evaluators page and its form, in a browser."""

import re

from playwright.sync_api import expect

from tests.support.api import event, eventually
from tests.support.evaluator import Answer, Gate, done, in_turn
from tests.support.evaluators import add, change, end_sessions, grades

KEY = "sk-the-providers-key-0123"


def test_from_an_empty_install_to_a_judges_first_score(start, second, visit):
    api = start(evaluator_endpoint=None)
    second.on_post = grades(helpfulness=4, topic="refund")
    page = visit(api, "/sessions")
    page.expected.append(422)
    end_sessions(api, 4, summary="Refunded")
    end_sessions(api, 2, "other", agent_id="other")
    page.get_by_role("link", name="add an evaluator").click()
    page.get_by_role("link", name="Make a judge", exact=True).click()
    for label, text in {"Model": "gpt-4o-mini", "Provider's URL": second.url, "API key": KEY}.items():
        page.get_by_label(re.compile(f"^{label}")).fill(text)
    page.get_by_role("button", name="helpfulness").click()
    expect(page.get_by_label("Score's name")).to_have_value("helpfulness")
    page.get_by_role("button", name="Add a criterion").click()
    added = page.get_by_role("group", name="Criterion 2")
    added.get_by_label("Score's name").fill("topic")
    added.get_by_role("combobox").select_option("choice")
    added.get_by_label("Choices").fill("refund, other")
    added.get_by_label("Question").fill("What is it about?")
    page.get_by_role("checkbox", name="bot").check()
    expect(page.locator("#reach")).to_contain_text("4 of the 6 sessions")

    page.get_by_label("Fields to hide").fill("summary, rewrad")
    page.reload()
    expect(added.get_by_label("Choices")).to_have_value("refund, other")
    expect(page.locator("#reach")).to_contain_text("4 of the 6 sessions")
    assert KEY not in page.evaluate("JSON.stringify(sessionStorage)")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="Try it").dblclick()
    expect(page.locator("#trial .notice")).to_contain_text("named rewrad.")
    expect(page.locator("#trial article")).to_contain_text(
        [re.compile(r"\$0.0002.*0.75.*See event 1.*refund", re.S)] * 3
    )
    assert len(second.posts) == 3
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("name: use up to 40")
    page.get_by_label(re.compile("^Name")).fill("quality")
    assert KEY not in page.content()
    page.get_by_role("button", name="Save").dblclick()

    expect(page.locator("main")).to_contain_text(
        re.compile(r"earlier runs too.*quality\s*4\s*about \$0.000", re.S)
    )
    page.get_by_role("button", name="Start backfill").dblclick()
    expect(page.locator("[data-figure=scored]")).to_have_text("4")
    expect(page.locator("[data-verdict]")).to_have_text("healthy")
    expect(page.locator(".evaluator")).to_contain_text("7,000 tokens in")
    page.go_back()
    expect(page.locator("h1")).to_have_text("This backfill has been started")
    assert {call.headers["authorization"] for call in second.posts} == {f"Bearer {KEY}"}
    assert (len(second.posts), len(api.read("/v1/backfills")["backfills"])) == (7, 1)

    api.add_run("live")
    page.goto("/sessions/live")
    expect(page.locator(".rail")).to_contain_text("if the session stays quiet")
    page.get_by_role("button", name="Evaluate now").click()
    expect(page.locator(".rail .badge")).to_have_text(["0.75", "refund"])

    saved = api.read("/v1/evaluators/quality")
    page.goto("/evaluators/quality/edit")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text("Evaluators")
    again = api.read("/v1/evaluators/quality")
    assert [again[name] for name in ("judge", "filters", "has_token")] == [
        saved["judge"],
        saved["filters"],
        True,
    ]


def test_each_figure_of_the_coverage_lists_exactly_what_it_counts(api, second, visit):
    end_sessions(api, 1, "before")
    api.result("before0")
    gate = Gate()
    second.on_post = in_turn(Answer(status=400), gate, done(ok=True))
    add(api, "policy", second, sample_rate=0.5, filters={"agent_id": "bot"})
    end_sessions(api, 40)
    end_sessions(api, 3, "other", agent_id="other")
    api.add(*(event("note", 0, f"open{number}") for number in range(9)))
    api.evaluated(44, evaluator="default")
    eventually(lambda: len(second.posts) > 2 and len(api.jobs()) == 1)
    page = visit(api, "/queue")
    figures = page.locator("#evaluator-policy [data-figure] a")
    links = [(int(one.text_content()), one.get_attribute("href")) for one in figures.all()]
    assert (len(links), sum(count for count, _ in links)) == (6, 53)
    for count, link in links:
        page.goto(link)
        expect(page.locator("[data-total]")).to_have_text(re.compile(f"^{count} session"))
    page.goto("/sessions")
    expect(page.get_by_role("row", name="other0")).to_contain_text(re.compile(r"1.00\s*filtered"))
    gate.open()


def test_a_failure_leaves_the_earlier_scores_in_view(api, evaluator, visit):
    api.add_run()
    api.result()
    evaluator.on_post = Answer(status=400)
    api.re_evaluate()
    api.evaluated(2)
    page = visit(api, "/sessions")
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"error\s*1.00 earlier"))
    page.goto("/sessions/s1")
    expect(page.locator(".rail")).to_contain_text(
        re.compile(r"HTTP 400.*Earlier scores.*quality\s*1.00", re.S)
    )


def test_a_refresh_keeps_the_focus_on_the_same_backfill(api, evaluator, visit):
    change(api, "default", paused=True)
    api.add(*(event("note", 0, name) for name in "abc"))
    first, _ = (api.post("/v1/backfills", json={"session_id": name}).json() for name in "ab")
    page = visit(api, "/evaluators")
    page.get_by_role("button", name="Cancel").last.focus()
    api.post("/v1/backfills", json={"session_id": "c"})
    expect(page.get_by_role("button", name="Cancel")).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(2)
    assert api.read(f"/v1/backfills/{first['id']}")["status"] == "cancelled"


def test_a_config_that_fails_is_not_taken_to_mean_never(start, evaluator, visit):
    evaluator.on_config = Answer(status=500)
    page = visit(start(), "/evaluators")
    expect(page.locator(".evaluator")).to_contain_text("not known: /config fails")


def test_an_edit_form_never_puts_older_values_over_newer_ones(api, second, visit):
    add(api, "policy", second, sample_rate=0.5)
    page = visit(api, "/evaluators/policy/edit")
    page.expected.append(409)
    sample, quiet = page.get_by_label("Sample"), page.get_by_label("Seconds of quiet")
    quiet.fill("7")
    page.reload()
    expect(quiet).to_have_value("7")
    change(api, "policy", sample_rate=0.1)
    page.reload()
    expect(sample).to_have_value("10")

    change(api, "policy", sample_rate=0.2)
    quiet.fill("8")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone else changed this")
    expect(quiet).to_have_value("8")
    assert api.read("/v1/evaluators/policy")["sample_rate"] == 0.2
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text("Evaluators")
    assert api.read("/v1/evaluators/policy")["settle_secs"] == 8

    change(api, "policy", settle_secs=9)
    page.go_back()
    expect(quiet).to_have_value("9")


def test_back_restores_what_was_typed_into_any_form_only_if_nothing_newer_is_saved(api, visit):
    board = api.post("/v1/dashboards", json={"name": "Quality", "definition": {}}).json()
    page = visit(api, f"/dashboards/{board['id']}/edit")
    box = page.get_by_label("a score's average turns red")
    box.check()
    page.get_by_role("link", name="Cancel").click()
    page.go_back()
    expect(box).to_be_checked()

    page.get_by_role("link", name="Cancel").click()
    api.put(f"/v1/dashboards/{board['id']}", json={"name": "Renamed", "definition": {"alerts": ["failures"]}})
    page.go_back()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Renamed")
    expect(box).not_to_be_checked()
