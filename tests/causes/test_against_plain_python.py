"""Breakdowns, filters, sorting and paging, over one seeded set of sessions."""

import random
from collections import defaultdict
from unittest.mock import patch

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runscore_store.records.sessions import ordering
from tests.support.api import event, lines
from tests.support.graded import scored_by_reward

_chance = random.Random(4)
RUNS = [
    {
        "id": f"s{number:02}",
        "at": _chance.randrange(20),
        "release": _chance.choice([[], ["1"], ["2, b"]]),
        "user_id": [f"u{_chance.randrange(9)}"],
        "outcome": _chance.choice([[], ["success"], ["failed"]]),
        "tool": _chance.sample(["pay", "ship", "look"], _chance.randrange(4)),
        "tag:plan": _chance.choice([[], ["pro"], ["free, for now"]]),
        "tag:a:b": _chance.choice([[], ["c:d"]]),
        "reward": _chance.choice([None, 0, 0.25, 1, 1]),
        "run/cost_usd": _chance.choice([None, 0.5, 0.25, 2]),
    }
    for number in range(70)
]
BY = ["release", "user_id", "outcome", "tool", "tag:plan", "tag:a:b"]
MEASURES = ["reward", "run/cost_usd"]


def events_of(run):
    one = {name: run[name][0] for name in BY if run[name]}
    tags = {name[4:]: value for name, value in one.items() if name.startswith("tag:")}
    yield event(
        "agent_start", run["at"], run["id"], release=one.get("release"), user_id=one["user_id"], tags=tags
    )
    yield event("model_response", 30, run["id"], cost_usd=run["run/cost_usd"])
    yield from (event("tool_result", 31, run["id"], tool_name=tool) for tool in run["tool"])
    yield event("agent_end", 40, run["id"], outcome=one.get("outcome"), reward=run["reward"])


@pytest.fixture(scope="module")
def runs(new_settings):
    with scored_by_reward(
        new_settings(), lines(*(one for run in RUNS for one in events_of(run))), len(RUNS)
    ) as api:
        yield api


FILTERS = {
    ("tool", "pay,ship"): lambda run: {"pay", "ship"} & set(run["tool"]),
    ("with_tool", "pay,look"): lambda run: {"pay", "look"} <= set(run["tool"]),
    ("tag", "plan:pro"): lambda run: run["tag:plan"] == ["pro"],
    ("tag", "plan:free, for now"): lambda run: run["tag:plan"] == ["free, for now"],
    ("tag", '"a:b":c:d'): lambda run: run["tag:a:b"],
    ("outcome", "failed"): lambda run: run["outcome"] == ["failed"],
    ("user_id", "u1,u2,u3,u4"): lambda run: run["user_id"][0] in ("u1", "u2", "u3", "u4"),
    ("without", "tag:plan"): lambda run: not run["tag:plan"],
    ("score_filters", "run/cost_usd:0.5..,reward:..0.5"): lambda run: (
        (run["run/cost_usd"] or 0) >= 0.5 and run["reward"] in (0, 0.25)
    ),
}
SLICES = st.lists(st.sampled_from(list(FILTERS)), max_size=2, unique_by=lambda pair: pair[0])


def within(filters):
    return [run for run in RUNS if all(FILTERS[one](run) for one in filters)]


def figures(runs):
    found = {}
    for name in MEASURES:
        values = [run[name] for run in runs if run[name] is not None]
        middles = (
            [numpy.mean(values), *numpy.percentile(values, [50, 95]), sum(values)] if values else [None] * 4
        )
        found[name] = pytest.approx(
            dict(zip(("count", "avg", "p50", "p95", "sum"), (len(values), *middles), strict=True))
        )
    return {
        "sessions": len(runs),
        "unpriced_sessions": sum(run["run/cost_usd"] is None for run in runs),
        "measures": found,
    }


@given(SLICES, st.sampled_from(BY), st.integers(1, 5))
@pytest.mark.slow
def test_a_breakdown(runs, filters, by, limit):
    groups = defaultdict(list)
    for run in within(filters):
        for value in run[by] or [None]:
            groups[value].append(run)
    order = sorted(groups, key=lambda value: (-len(groups[value]), value is None, value))
    others = list({run["id"]: run for value in order[limit:] for run in groups[value]}.values())
    found = runs.read("/v1/breakdown", by=by, measures=",".join(MEASURES), limit=limit, **dict(filters))
    assert found["groups"] == [
        {"value": value, "label": None, **figures(groups[value])} for value in order[:limit]
    ]
    assert found["other"] == (figures(others) if others else None)


@pytest.fixture(scope="module")
def small_steps():
    """So that these few runs take every step that a million would."""
    with patch.object(ordering, "_STEPS", (0, 2, 15)):
        yield


@settings(max_examples=40)
@given(SLICES, st.sampled_from([None, *MEASURES]), st.sampled_from([1, -1]), st.integers(7, 30))
@pytest.mark.slow
def test_sorting_and_paging_both_ways(runs, small_steps, filters, measure, sign, limit):
    newest = sorted(within(filters), key=lambda run: (run["at"], run["id"]), reverse=True)
    wanted = [
        run["id"]
        for run in sorted(newest, key=lambda run: (run.get(measure) is None, sign * (run.get(measure) or 0)))
    ]
    query = {**dict(filters), "limit": limit, **({"sort": "-" * (sign < 0) + measure} if measure else {})}
    pages = [runs.read("/v1/sessions", **query)]
    while pages[-1]["next_cursor"]:
        pages.append(runs.read("/v1/sessions", **query, cursor=pages[-1]["next_cursor"]))
    assert [row["session_id"] for page in pages for row in page["sessions"]] == wanted
    assert [
        runs.read("/v1/sessions", **query, cursor=page["previous_cursor"]) for page in pages[1:]
    ] == pages[:-1]
    assert sorted(row["session_id"] for row in runs.evaluations(**dict(filters))) == sorted(wanted)


def test_a_measure_of_runs_is_aggregated_and_compared_only_when_asked_for(runs):
    def costs(plan=None):
        return [
            run["run/cost_usd"] for run in RUNS if run["run/cost_usd"] and plan in (None, *run["tag:plan"])
        ]

    sides = {"by": "tag:plan", "baseline": "pro", "candidate": "free, for now"}
    assert [one["key"] for one in runs.read("/v1/evaluations/compare", **sides)["scores"]] == ["reward"]
    cost = runs.read("/v1/evaluations/compare", **sides, measures="run/cost_usd")["scores"][1]
    difference = numpy.mean(costs("free, for now")) - numpy.mean(costs("pro"))
    assert (cost["difference"], cost["lower_is_better"]) == (pytest.approx(difference), True)
    aggregate = runs.read("/v1/evaluations/aggregate", featured_keys="run/cost_usd", time_field="started_at")
    assert [(one["key"], one["count"]) for one in aggregate["score_stats"]][1] == (
        "run/cost_usd",
        len(costs()),
    )
    assert aggregate["timeline"]["buckets"][0]["scores"] == {
        "run/cost_usd": pytest.approx(numpy.mean(costs()))
    }
