import json
from decimal import Decimal

import numpy
import pytest
from scipy import stats

from runscore_store.reads.significance import Evidence, Moments, judge
from tests.support.api import ADMIN_KEY, event
from tests.support.evaluator import done

OLD, NEW = "gpt-4o-2024-05-13", "claude-3-7-sonnet-20250219"


def compare(api, by, baseline, candidate, **more):
    return api.read("/v1/evaluations/compare", by=by, baseline=baseline, candidate=candidate, **more)


def test_the_two_agentdojo_models_differ_as_welchs_test_says(real_runs):
    found = compare(real_runs, "environment", OLD, NEW)
    (score,) = found["scores"]
    welch = stats.ttest_ind([1] * 86 + [0] * 11, [1] * 67 + [0] * 30, equal_var=False)
    assert (round(score["difference"], 3), score["verdict"], score["paired"]) == (0.196, "better", False)
    assert (score["interval"], score["p_value"]) == (
        pytest.approx(list(welch.confidence_interval())),
        pytest.approx(welch.pvalue),
    )
    assert (score["baseline"], found["failed"]) == (
        {"count": 97, "avg": pytest.approx(67 / 97)},
        {"baseline": 0, "candidate": 0},
    )
    assert (
        compare(real_runs, "environment", OLD, NEW, lower_is_better="reward")["scores"][0]["verdict"]
        == "worse"
    )
    assert (
        compare(real_runs, "environment", OLD, NEW, agent_id="banking")["scores"][0]["verdict"] == "too_few"
    )


def test_time_windows_share_no_session(real_runs):
    found = compare(
        real_runs, "time", "2026-12-01..2026-12-04", "2026-12-04..2026-12-09", time_field="started_at"
    )
    assert sum(found["sessions"].values()) == 394
    assert found["scores"][0]["verdict"] == "no_clear_change"


@pytest.mark.parametrize(
    ("baseline", "candidate", "code"), [(OLD, NEW, 0), (NEW, OLD, 1), (OLD, "mistyped", 5)]
)
def test_the_command_gates_a_release(real_runs, commands, baseline, candidate, code):
    sides = ["--by", "environment", "--baseline", baseline, "--candidate", candidate]
    gated = commands.run(
        "compare", *sides, "--fail-on-regression", runscore_url=real_runs.url, runscore_key=ADMIN_KEY
    )
    assert (gated.returncode, "Traceback" in gated.stderr) == (code, False)
    assert code != 1 or "-0.196" in gated.stdout


def test_the_same_sessions_are_paired_and_each_counts_once(api, evaluator):
    before = {f"s{number}": number / 30 for number in range(25)}
    after = {name: value + 0.02 + 0.01 * (index % 3) for index, (name, value) in enumerate(before.items())}
    for turn, (version, scores) in enumerate(
        [("v1", dict.fromkeys(before, 99)), ("v1", before), ("v2", after)], 1
    ):
        evaluator.on_post = lambda call, v=version, s=scores: {
            **done(tone=s[call.json["session_id"]], flat=1),
            "evaluator_version": v,
        }
        api.add(*(event("agent_end", turn, name) for name in before))
        api.evaluated(25 * turn)
    flat, tone = compare(api, "evaluator_version", "v1", "v2")["scores"]
    expected = stats.ttest_rel(list(after.values()), list(before.values())).confidence_interval()
    assert (tone["paired"], tone["baseline"]["count"], tone["verdict"]) == (True, 25, "better")
    assert tone["interval"] == pytest.approx(list(expected))
    assert (flat["interval"], flat["verdict"]) == ([0, 0], "no_clear_change")


def test_failures_are_counted_and_a_key_of_one_side_has_no_verdict(api, evaluator):
    evaluator.on_post = lambda call: json.loads(call.json["session_id"])
    replies = {"1": [done(a=1.7e308)], "2": [done(a=-1.7e308, b=1), {"status": "error", "error": "no"}]}
    api.add(
        *(
            event("agent_end", 0, json.dumps(reply), release=release)
            for release in replies
            for reply in replies[release]
        )
    )
    api.evaluated(3)
    found = compare(api, "release", "1", "2")
    assert found["failed"] == {"baseline": 0, "candidate": 1}
    assert [(one["verdict"], one["interval"], one["difference"] is None) for one in found["scores"]] == [
        ("too_few", None, False),
        ("too_few", None, True),
    ]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("by=release&baseline=1&candidate=1", "the same"),
        ("by=release&baseline=1&candidate=2&release=1", "cannot be a filter"),
        ("by=time&baseline=1&candidate=2", "not a window"),
        ("by=release&baseline=1", "candidate"),
    ],
)
def test_a_comparison_that_makes_no_sense_is_400(real_runs, query, cause):
    answer = real_runs.get(f"/v1/evaluations/compare?{query}")
    assert (answer.status_code, cause in answer.json()["error"]) == (400, True)


@pytest.mark.parametrize("sizes", [(20, 20), (30, 200), (500, 20), (500, 500)], ids=str)
def test_of_equal_sides_at_most_about_one_in_twenty_gets_a_false_verdict(sizes):
    chance, trials = numpy.random.default_rng(1), 2000
    kinds = [
        lambda n: chance.binomial(1, 0.95, n),
        lambda n: chance.beta(5, 2, n),
        lambda n: chance.integers(0, 5, n) / 4,
        lambda n: chance.poisson(4, n),
    ]

    def moments(values):
        return Moments(len(values), Decimal(values.mean()), Decimal(values.var(ddof=1)))

    def is_false_alarm():
        evidence = [
            Evidence(str(key), *(moments(draw(size)) for size in sizes), None)
            for key, draw in enumerate(kinds)
        ]
        return any(one.verdict != "no_clear_change" for one in judge(evidence, ()))

    rate = sum(is_false_alarm() for _ in range(trials)) / trials
    print(f"false verdicts: {rate:.1%}")
    assert 0.005 < rate < 0.06
