import json
from decimal import Decimal
from statistics import fmean

import numpy
import pytest
from scipy import stats

from runscore_domain.statistics import Evidence, Moments, compare_means
from tests.support.api import ADMIN_KEY, event
from tests.support.evaluator import done
from tests.support.simulated import REWARDS, RUNS, STRONG, WEAK


def compare(api, by, baseline, candidate, **more):
    return api.read("/v1/evaluations/compare", by=by, baseline=baseline, candidate=candidate, **more)


def assert_as_welchs_test_says(score, baseline, candidate):
    welch = stats.ttest_ind(candidate, baseline, equal_var=False)
    # A verdict also needs Student's test to agree, so the larger of the two p-values counts.
    p_value = max(welch.pvalue, stats.ttest_ind(candidate, baseline).pvalue)
    assert score["baseline"] == {"count": len(baseline), "avg": pytest.approx(fmean(baseline))}
    assert score["candidate"] == {"count": len(candidate), "avg": pytest.approx(fmean(candidate))}
    assert score["difference"] == pytest.approx(fmean(candidate) - fmean(baseline))
    assert score["interval"] == pytest.approx(list(welch.confidence_interval()))
    assert (score["p_value"], score["paired"]) == (pytest.approx(p_value), False)


def test_the_two_agentdojo_models_differ_as_welchs_test_says(real_runs):
    (score,) = compare(real_runs, "environment", "gpt-4o-2024-05-13", "claude-3-7-sonnet-20250219")["scores"]
    assert_as_welchs_test_says(score, [1] * 67 + [0] * 30, [1] * 86 + [0] * 11)
    assert (round(score["difference"], 3), score["verdict"]) == (0.196, "better")


def test_two_simulated_models_differ_as_welchs_test_says(simulated_runs):
    found = compare(simulated_runs, "environment", WEAK, STRONG)
    (score,) = found["scores"]
    assert_as_welchs_test_says(score, REWARDS[WEAK], REWARDS[STRONG])
    assert (score["verdict"], found["failed"]) == ("better", {"baseline": 0, "candidate": 0})


@pytest.mark.parametrize(
    ("options", "verdict"), [({"lower_is_better": "reward"}, "worse"), ({"agent_id": "bank"}, "too_few")]
)
def test_the_verdict_follows_the_direction_and_the_size_of_the_slice(simulated_runs, options, verdict):
    (score,) = compare(simulated_runs, "environment", WEAK, STRONG, **options)["scores"]
    assert score["verdict"] == verdict


def test_time_windows_share_no_session(simulated_runs):
    # One session starts on the very edge, and belongs to the later window alone.
    edge = sorted(run.started_at for run in RUNS)[len(RUNS) // 2]
    windows = f"2026-03-01..{edge.isoformat()}", f"{edge.isoformat()}..2026-03-09"
    found = compare(simulated_runs, "time", *windows, time_field="started_at")
    before = [run.reward for run in RUNS if run.started_at < edge]
    after = [run.reward for run in RUNS if run.started_at >= edge]
    assert found["sessions"] == {"baseline": len(before), "candidate": len(after)}
    assert_as_welchs_test_says(found["scores"][0], before, after)
    assert found["scores"][0]["verdict"] == "no_clear_change"


GAIN = fmean(REWARDS[STRONG]) - fmean(REWARDS[WEAK])


@pytest.mark.parametrize(
    ("baseline", "candidate", "code", "shown"),
    [
        (WEAK, STRONG, 0, [f"+{GAIN:.3g}", "better"]),
        (STRONG, WEAK, 1, [f"-{GAIN:.3g}", "clearly worse: reward"]),
        (WEAK, "mistyped", 5, ["the candidate has no score"]),
    ],
    ids=["better", "worse", "mistyped"],
)
def test_the_command_gates_a_release(simulated_runs, commands, baseline, candidate, code, shown):
    sides = ["--by", "environment", "--baseline", baseline, "--candidate", candidate]
    gated = commands.run(
        "compare", *sides, "--fail-on-regression", runscore_url=simulated_runs.url, runscore_key=ADMIN_KEY
    )
    assert (gated.returncode, "Traceback" in gated.stderr) == (code, False)
    for text in shown:
        assert text in gated.stdout + gated.stderr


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
def test_a_comparison_that_makes_no_sense_is_400(simulated_runs, query, cause):
    answer = simulated_runs.get(f"/v1/evaluations/compare?{query}")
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
        return any(one.verdict != "no_clear_change" for one in compare_means(evidence, ()))

    rate = sum(is_false_alarm() for _ in range(trials)) / trials
    print(f"false verdicts: {rate:.1%}")
    assert 0.005 < rate < 0.06
