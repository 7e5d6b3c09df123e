"""The page of one session, in a browser."""

import base64
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from runscore_domain import phrases
from runscore_query.sessions.citations import split_at_citations
from runscore_query.sessions.excerpts import excerpt_pieces
from tests.support.api import START, event
from tests.support.evaluator import done
from tests.support.images import png


@pytest.fixture
def stored(start):
    return start("ingest", "query")


def tool(at, name="look", took=1, agent_id="bot", **result):
    call = {"tool_name": name, "tool_call_id": f"c{at}", "agent_id": agent_id}
    return event("tool_use", at, **call), event("tool_result", at + took, **call, **result)


def test_the_timeline_forks_and_joins_has_bars_to_scale_and_leads_to_each_step(stored, visit):
    helpers = [{"agent_id": name, "parent_id": "bot"} for name in ("left", "right")]
    stored.add(
        event("agent_start", 0),
        *(event("agent_start", 1, **helper) for helper in helpers),
        *tool(2, "short", 1, "left"),
        *tool(2.5, "long", 4, "right", status="error", message="No seats"),
        *(event("agent_end", 7, **helper) for helper in helpers),
        event("span", 7.5, name="plumbing"),
        *tool(90_000, "next day", 2),
        event("agent_end", 90_003),
    )
    page = visit(stored, "/sessions/s1")
    graph = page.locator(".graph")
    assert len({dot.get_attribute("cx") for dot in graph.locator("circle").all()}) == 3
    assert (graph.locator(".fork").count(), graph.locator(".join").count()) == (2, 2)
    short, long = (
        graph.get_by_role("link", name=name).locator("rect").bounding_box() for name in ("short", "long")
    )
    assert (long["width"] / short["width"], short["width"] > 15) == (pytest.approx(4, 0.05), True)
    graph.get_by_role("link", name="long").click()
    expect(page.locator(".step:target .error pre")).to_have_text("No seats")
    expect(page.get_by_text("plumbing")).to_have_count(0)
    page.get_by_role("link", name="Show 1 other span").click()
    expect(page.locator(".steps")).to_contain_text("plumbing")


def test_cut_text_keeps_its_end_and_opens_in_place_and_only_inline_images_are_loaded(stored, visit):
    output = "".join(f"🚀 <b>line</b> {number}\n" for number in range(5000)) + "KeyError: 'seat'"
    inline = f"data:image/png;base64,{base64.b64encode(png()).decode()}"
    drawing = f"data:image/svg+xml;base64,{base64.b64encode(b'<svg onload=alert(1)/>').decode()}"
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in (inline, drawing, "http://a.invalid/b.png")
    ]
    stored.add(
        event("model_request", messages=[{"role": "user", "content": images}]), *tool(1, output=output)
    )
    page = visit(stored, "/sessions/s1")
    expect(page.locator(".steps img")).to_have_js_property("naturalWidth", 40)
    expect(page.locator("span.file")).to_have_text(
        ["[image/svg+xml, 1 KB]", "[image at http://a.invalid/b.png]"]
    )
    shown = page.locator(".output pre")
    assert (shown.text_content().endswith("KeyError: 'seat'"), len(shown.text_content()) < 2000) == (
        True,
        True,
    )
    shown.get_by_role("link").click()
    expect(shown.get_by_role("link")).to_have_count(0)
    assert shown.text_content() == output


def test_an_open_run_is_followed_and_what_was_opened_stays_open(stored, visit):
    now = (datetime.now(UTC) - START).total_seconds()
    use, result = tool(now + 2, output="Found it")
    stored.add(event("agent_start", now), *tool(now + 1, took=0, output="x " * 2000), use)
    page = visit(stored, "/sessions/s1")
    expect(page.locator(".step .badge")).to_have_text("waiting")
    page.locator(".cut").click()
    expect(page.locator(".cut")).to_have_count(0)
    stored.add(
        result, event("note", now + 0.5), event("model_response", now + 4, content="Done", input_tokens=7)
    )
    expect(page.locator(".step .type")).to_have_text(["agent_start", "note", "tool", "tool", "model"])
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Not ended.*Events\s*7.*7 in", re.S))
    stored.add(event("agent_end", now + 5))
    expect(page.locator(".graph li")).to_have_count(6)
    expect(page.locator(".facts")).to_contain_text("Took")
    expect(page.locator(".steps")).to_contain_text("Found it")
    expect(page.locator(".cut, .step .badge")).to_have_count(0)


def test_find_reaches_every_page_and_text_that_was_cut(stored, visit):
    outputs = {3: f"{'a ' * 3000}It\u2019s\nhere{' z' * 3000}", 450: "IT'S HERE too"}
    stored.add(*(one for at in range(500) for one in tool(at, took=0.5, output=outputs.get(at, "nothing"))))
    page = visit(stored, "/sessions/s1")
    page.get_by_label("Find in this run").fill(" it's here")
    page.keyboard.press("Enter")
    for place, text in (("1 of 2", "It\u2019s here"), ("2 of 2", "IT'S HERE"), ("1 of 2", "It\u2019s here")):
        expect(page.locator("#found")).to_contain_text(place)
        expect(page.locator(":target mark")).to_have_text(text)
        expect(page.locator(":target mark")).to_be_in_viewport()
        expect(page.get_by_label("Find in this run")).to_be_focused()
        page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("2 of 2")
    expect(page.locator(":target mark")).to_have_text("IT'S HERE")
    expect(page.get_by_label("Find in this run")).to_be_focused()
    page.get_by_label("Find in this run").fill("(absent")
    page.keyboard.press("Enter")
    expect(page.locator("#found")).to_contain_text("Nothing in this run matches")


def test_a_later_page_does_not_repeat_the_history(stored, visit):
    history, events = [], []
    for turn in range(230):
        history = [*history, {"role": "user", "content": f"Question {turn}"}]
        events.append(event("model_request", 2 * turn, messages=history))
        events.append(event("model_response", 2 * turn + 1, content=f"Answer {turn}"))
        history = [*history, {"role": "assistant", "content": f"Answer {turn}"}]
    stored.add(*events)
    said = visit(stored, "/sessions/s1?page=2").locator(".said p")
    expect(said).to_have_text(
        [f"{word} {turn}" for turn in range(200, 230) for word in ("Question", "Answer")]
    )


def test_a_reasoning_links_its_own_events_and_lands_on_the_answer(api, evaluator, visit):
    evaluator.on_post = lambda _: {**done(quality=1), "reasoning": {"quality": "See events 1-2 and 77."}}
    prompt = event("model_request", 0, messages="word " * 700)
    api.add(*(prompt, event("model_response", 1, content="The answer")), event("agent_end", 2))
    api.result()
    page = visit(api, "/sessions/s1")
    expect(page.locator(".score a")).to_have_text(["1", "2"])
    page.locator(".score a").last.click()
    expect(page.locator(":target p")).to_have_text("The answer")
    expect(page.locator(":target p")).to_be_in_viewport()


@pytest.mark.parametrize("filters", ["agent_id=a", "agent_id=a&evaluation_state=open"])
def test_next_and_previous_stay_within_the_slice(stored, visit, filters):
    stored.add(
        *(event("note", number // 2, f"s/{number}", agent_id="ab"[number % 3 == 1]) for number in range(6))
    )
    page = visit(stored, f"/sessions?{filters}".replace("=open", "=open,no_evaluator"))
    page.get_by_role("link", name="s/5").click()
    expect(page.get_by_role("link", name="Previous")).to_have_count(0)
    for button, session_id in (("Next", "s/3"), ("Next", "s/2"), ("Next", "s/0"), ("Previous", "s/2")):
        page.get_by_role("link", name=button).click()
        expect(page.locator("h1")).to_have_text(session_id)
    page.get_by_role("link", name="This slice").click()
    expect(page.locator("[data-total]")).to_have_text("4 sessions")


@pytest.mark.parametrize(
    "words",
    [
        "events 12 and 15",
        "Events 12-15.",
        "events [12, 15]",
        "event #12, and 15",
        "events 12\u201315",
        "event 12 to 15",
    ],
)
def test_a_citation_links_whole(words):
    found = list(split_at_citations(f"At 12, {words} fail", {12, 15}))
    assert ([event_id for _, event_id in found if event_id], "".join(text for text, _ in found)) == (
        [12, 15],
        f"At 12, {words} fail",
    )


@given(st.lists(st.sampled_from(["hit", "\n" * 50, "x" * 450, " "])).map("".join))
def test_cutting_loses_no_text_and_hides_no_match(text):
    found = list(excerpt_pieces(text, 400, phrases.compile_phrase_regex("hit")))
    assert "".join(piece.text for piece in found) == text
    assert [piece.text for piece in found if "hit" in piece.text] == ["hit"] * text.count("hit")
    assert all(text[piece.start :].startswith(piece.text) for piece in found)
