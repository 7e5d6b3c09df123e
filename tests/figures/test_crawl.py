"""Follows every counted link of the pages, under random filters."""

import html
import random
import re
from urllib.parse import urlencode

import pytest

from tests.support.sizes import sized
from tests.support.varied import RELEASES

MEASURES = ["quality", "policy/tone", "run/cost_usd", "run/duration_secs", "label/ok"]
FILTERS = {
    "evaluator": [["default"], ["policy"], ["default", "policy"]],
    "evaluator_version": [["v1"], ["v2"], ["v1", "v2"]],
    "status": [["done"], ["error"], ["done", "error"]],
    "score_filters": [["quality:0.2.."], ["policy/tone:..0.9"], ["run/cost_usd:0.001.."], ["label/ok:1.."]],
    "category": [["kind:fine", "kind:wrong"], ["policy/verdict:fine", "policy/verdict:wrong"]],
    "environment": [["prod"]],
    "tool": [["refund", "search"]],
    "model": [["large", "own"]],
    "tag": [["plan:pro"]],
}
GROUPINGS = [
    "release",
    "model",
    "tool",
    "failure",
    "tag:plan",
    "task_id",
    "evaluator_version",
    "score:kind",
    "score:policy/verdict",
]
SIDES = {
    "release": RELEASES,
    "evaluator_version": ("v1", "v2"),
    "tag:plan": ("free", "pro"),
    "tool": ("refund", "search"),
}


def random_filters(chance, but=None):
    """Filters on results, which are the first five, come twice as often as the others."""
    names = chance.choices(list(FILTERS), [2] * 5 + [1] * 4, k=chance.randint(1, 3))
    return {name: chance.choice(FILTERS[name]) for name in names if name != but}


def session_filters(chance, but=None):
    return random_filters(chance, but) | {"evaluated": chance.choice(["", "latest", "newest", "any"])}


def two_sides(chance):
    by = chance.choice(sorted(SIDES))
    baseline, candidate = chance.sample(SIDES[by], 2)
    return {"by": by, "baseline": baseline, "candidate": candidate}, by.partition(":")[0]


def address(path, parameters):
    return f"{path}?{urlencode({name: value for name, value in parameters.items() if value}, doseq=True)}"


def dashboard(chance, api):
    display = {"featured_keys": chance.sample(MEASURES, 2), "latest_per_session": chance.random() < 0.5}
    definition = {
        "filters": random_filters(chance) | {"window": chance.choice(["30d", "all"])},
        "display": display,
    }
    if definition["filters"]["window"] == "all":
        display["panels"] = ["scores", "distributions", "tools", "spend"]
    return f"/dashboards/{api.post('/v1/dashboards', json={'name': 'Crawled', 'definition': definition}).json()['id']}"


def compare(chance, _):
    sides, compared = two_sides(chance)
    return address(
        "/compare", random_filters(chance, compared) | sides | {"measures": chance.choice(MEASURES[2:])}
    )


def breakdown(chance, _):
    columns = {"by": chance.choice(GROUPINGS), "measures": chance.sample(MEASURES, 2)}
    narrower = {"user_id": "user-1"} if columns["by"] == "task_id" else {}
    return address("/breakdown", session_filters(chance) | columns | narrower)


def failures(chance, _):
    return address("/failures", session_filters(chance))


def why(chance, _):
    sides, compared = two_sides(chance) if chance.random() < 0.4 else ({}, None)
    return address(
        "/why", session_filters(chance, compared) | sides | {"measure": chance.choice(MEASURES[:3])}
    )


def agreement(chance, _):
    return address("/agreement", session_filters(chance) | {"score": chance.choice(MEASURES[:2])})


@pytest.mark.parametrize("page", [dashboard, compare, breakdown, failures, why, agreement])
@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_every_counted_link_lists_exactly_what_it_counts(varied, signed_in, page):
    browser, followed, wrong = signed_in(varied), 0, []
    for seed in range(sized(4, 25)):
        path = page(random.Random(f"{page.__name__} {seed}"), varied)
        shown = browser.get(path)
        assert shown.status_code == 200, path
        for link, count in set(re.findall(r'<a [^>]*?href="([^"]+)"[^>]*? data-count="(\d+)"', shown.text)):
            total = re.search(r"data-total>([\d,]+)", browser.get(html.unescape(link)).text)
            followed += 1
            if not total or total[1] != count:
                wrong.append((path, html.unescape(link), count, total and total[1]))
    print(f"Followed {followed:,} links of {page.__name__} pages.")
    assert wrong == []
    assert followed > 0
