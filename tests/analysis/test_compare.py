import json
from collections import defaultdict
from statistics import fmean

import pytest
from scipy import stats

from tests.support.api import ADMIN_KEY, event
from tests.support.clock import move_clock
from tests.support.evaluator import done
from tests.support.simulated import REWARDS, RUNS, STRONG, WEAK


def compare(api, by, baseline, candidate, **more):
    return api.read("/v1/evaluations/compare", by=by, baseline=baseline, candidate=candidate, **more)


def assert_as_welchs_test_says(score, baseline, candidate):
    welch = stats.ttest_ind(candidate, baseline, equal_var=False)
    # A verdict also needs Student's test to agree, so the larger of the two p-values counts.
    p_value = max(welch.pvalue, stats.ttest_ind(candidate, baseline).pvalue)
    for side, values in (("baseline", baseline), ("candidate", candidate)):
        assert (score[side]["count"], score[side]["avg"]) == (len(values), pytest.approx(fmean(values)))
    assert score["difference"] == pytest.approx(fmean(candidate) - fmean(baseline))
    assert score["interval"] == pytest.approx(list(welch.confidence_interval()))
    assert (score["p_value"], score["paired"]) == (pytest.approx(p_value), False)


def means_of_tasks(runs):
    by_task = defaultdict(list)
    for run in runs:
        by_task[run.agent_id, run.events[0]["task_id"]].append(run.reward)
    return list(map(fmean, by_task.values()))


def test_the_two_agentdojo_models_are_paired_by_task(real_runs):
    (score,) = compare(real_runs, "environment", "gpt-4o-2024-05-13", "claude-3-7-sonnet-20250219")["scores"]
    assert (round(score["difference"], 3), score["verdict"], score["paired"]) == (0.196, "better", True)
    assert score["interval"] == pytest.approx([0.0925, 0.2993], abs=5e-5)
    assert (score["tasks"], len(score["worse_tasks"]), len(score["better_tasks"])) == (97, 5, 24)


def test_the_airline_runs_give_their_published_pass_k(real_runs):
    agents = {row["agent_id"] for row in real_runs.sessions()}
    (airline,) = (name for name in agents if "airline" in name)
    (score,) = compare(real_runs, "agent_id", airline, min(agents - {airline}))["scores"]
    assert (score["baseline"]["count"], score["baseline"]["tasks"]) == (200, 50)
    assert score["baseline"]["pass_k"] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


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
    old, new = (
        means_of_tasks(run for run in RUNS if (run.started_at < edge) == early) for early in (True, False)
    )
    assert found["scores"][0]["interval"] == pytest.approx(
        list(stats.ttest_ind(new, old, equal_var=False).confidence_interval())
    )
    assert found["scores"][0]["verdict"] == "no_clear_change"


GAIN = fmean(REWARDS[STRONG]) - fmean(REWARDS[WEAK])


@pytest.mark.parametrize(
    ("baseline", "candidate", "code", "shown"),
    [
        (WEAK, STRONG, 0, [f"+{GAIN:.3g}", "better"]),
        (STRONG, WEAK, 1, [f"-{GAIN:.3g}", "clearly worse: reward"]),
        (
            WEAK,
            "mistyped",
            5,
            ['the candidate has no score, because no run in view has the environment "mistyped"'],
        ),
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
    assert [(one["key"], one["verdict"], one["interval"]) for one in found["scores"]] == [
        ("a", "too_few", None),
        ("b", "too_few", None),
    ]
    assert found["not_compared"] == {"b": "only_candidate"}


def test_a_failure_counts_for_the_version_that_was_answering(api, evaluator, settings):
    names = [f"s{number}" for number in range(60)]
    for turn, (version, failing) in enumerate([("v1", []), ("v2", names[:25])], 1):
        evaluator.on_post = lambda call, v=version, f=failing: (
            {"status": "error", "error": "no"}
            if call.json["session_id"] in f
            else {**done(a=1), "evaluator_version": v}
        )
        api.add(*(event("agent_end", turn, name) for name in names))
        api.evaluated(60 * turn)
        move_clock(settings["database_url"], hours=1)
    found = compare(api, "evaluator_version", "v1", "v2")
    assert (found["failed"], found["sessions"]) == (
        {"baseline": 0, "candidate": 25},
        {"baseline": 60, "candidate": 60},
    )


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
