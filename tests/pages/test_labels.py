import re

from playwright.sync_api import expect

from tests.support.browser import click_every_figure
from tests.support.evaluators import add, end_sessions, grades
from tests.support.labelled import label, post, score_sessions
from tests.support.servers import dump_as_text

QUALITIES = {f"s{n}": round(0.0371 + 0.08 * n, 4) for n in range(12)}


def answer(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def begin(page, size):
    page.get_by_label("The score to check").select_option("quality")
    page.get_by_label("Runs", exact=True).fill(str(size))
    page.get_by_role("button", name="Start reviewing").dblclick()
    expect(page.locator("[data-progress]")).to_have_text(f"0 of {size} labelled.")
    page.wait_for_load_state()


def shown(page):
    return page.locator("[data-session]").get_attribute("data-session")


def test_ten_runs_are_labelled_by_keyboard_with_no_score_in_the_page(api, evaluator, visit):
    score_sessions(api, evaluator, QUALITIES)
    post(
        api, *(label(name, True, "quality", author="other", comment="Another's words") for name in QUALITIES)
    )
    page, said = visit(api, "/review"), {}
    begin(page, 10)
    first = shown(page)
    page.get_by_label("Comment").fill("Kept")
    page.keyboard.press("Escape")
    answer(page, "y")
    answer(page, "u")
    expect(page.get_by_label("Comment")).to_have_value("Kept")
    page.get_by_label("Comment").clear()
    page.keyboard.press("Escape")
    assert (shown(page), api.read("/v1/labels", author="admin")["labels"]) == (first, [])

    for turn in range(10):
        name, content = shown(page), page.content()
        assert "Where is my order?" in content
        hidden = f"{QUALITIES[name]}", f"{QUALITIES[name]:.2f}", "own words", "Another"
        assert [one for one in hidden if one in re.sub(r'datetime="[^"]*"', "", content)] == []
        if turn == 3:
            page.keyboard.press("c")
            page.keyboard.type("yes and no")
            page.keyboard.press("Escape")
        said[name] = QUALITIES[name] > 0.5
        answer(page, "y" if said[name] else "n")

    stored = api.read("/v1/labels", author="admin")["labels"]
    assert {one["session_id"]: one["value"] for one in stored} == said
    assert {(one["source"], one["random"], one["key"]) for one in stored} == {("reviewer", True, "quality")}
    assert [one["comment"] for one in stored if one["comment"]] == ["yes and no"]
    expect(page.locator("[data-progress]")).to_have_text("10 of 10 labelled.")
    answer(page, "Enter")
    *cells, scored = click_every_figure(page)
    assert sum(cells) == scored == 12
    page.locator("[data-figure=both_pass] a").click()
    expect(page.locator("#cases h2")).to_have_text("Both pass")
    expect(page.locator("[data-agreement]")).to_contain_text("People agree with each other on")


def test_two_reviewers_share_a_review_and_both_get_every_fifth_run(api, evaluator, visit):
    score_sessions(api, evaluator, QUALITIES)
    one = visit(api, "/review")
    begin(one, 10)
    two, seen = visit(api, f"{one.url}?as=second"), [[], []]
    while shown(one) or shown(two):
        for page, names in zip((one, two), seen, strict=True):
            if shown(page):
                names.append(shown(page))
                answer(page, "y")
    # The last one, which the other has open, goes to both too.
    assert (len({*seen[0], *seen[1]}), len({*seen[0]} & {*seen[1]}), min(map(len, seen))) == (10, 3, 6)


def test_a_run_is_labelled_on_its_page_and_undoing_an_answer_brings_that_label_back(api, evaluator, visit):
    score_sessions(api, evaluator, {"s1": 0.9})
    page = visit(api, "/sessions/s1")
    page.get_by_label("Label", exact=True).fill("quality")
    page.get_by_label("Comment").fill("<b>It lied</b>")
    page.get_by_role("button", name="No", exact=True).click()
    expect(page.locator("#labels")).to_contain_text("<b>It lied</b>")
    before = api.read("/v1/labels")

    page.goto("/agreement?score=quality")
    with page.expect_navigation():
        page.get_by_role("link", name="Review the disagreements").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Start reviewing").click()
    answer(page, "y")
    assert [(one["value"], one["random"]) for one in api.read("/v1/labels")["labels"]] == [(True, False)]
    answer(page, "u")
    assert api.read("/v1/labels") == before

    page.goto("/sessions/s1")
    page.get_by_role("button", name="Remove the label").click()
    expect(page.locator("#labels")).to_contain_text("Nobody has labelled")


def test_a_rubric_is_tried_on_labelled_runs_and_saving_offers_to_score_them_again(api, second, visit):
    second.on_post = grades(polite=5)
    add(api, "tone", second, settle_secs=0, judge={"model": "m", "criteria": {"polite": "Was it polite?"}})
    end_sessions(api, 9)
    api.evaluated(9, evaluator="tone")
    page = visit(api, "/review?score=tone/polite")
    expect(page.get_by_label("Question")).to_have_value("Was it polite?")
    expect(page.locator("[name=kind]")).to_have_value("scale")
    post(api, *(label(f"s{n}", False, "polite") for n in range(8)))
    page.reload()
    expect(page.locator("[name=kind]")).to_have_value("yes_no")

    page.goto("/agreement?score=tone/polite")
    with page.expect_navigation():
        page.get_by_role("link", name="Edit the rubric").click()
    page.get_by_label("Question").fill("Was it polite to a fault?")
    second.on_post = grades(polite=1)
    page.get_by_role("button", name="Measure it on those kept aside").click()
    expect(page.locator("[data-against]")).to_contain_text("kept aside, it agrees with people on 100%")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("row", name="tone").get_by_role("cell").nth(1)).to_have_text("8")


def test_deleting_a_label_also_deletes_the_one_that_a_review_kept_for_its_undo(
    api, evaluator, visit, settings
):
    score_sessions(api, evaluator, {"s1": 0.9})
    post(api, label("s1", False, "quality", author="admin", comment="Private words"))
    page = visit(api, "/review")
    begin(page, 1)
    answer(page, "y")
    assert "Private words" in dump_as_text(settings["database_url"])
    api.delete("/v1/labels", params={"key": "quality"}).raise_for_status()
    assert "Private words" not in dump_as_text(settings["database_url"])
