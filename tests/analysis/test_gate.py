import itertools
import json
import re
import threading

import pytest

from tests.support.api import ADMIN_KEY, event
from tests.support.evaluator import done
from tests.support.releases import CRASHES, FAILS, obey, passes, release

MIXED = passes(30) + passes(20, 0)


@pytest.fixture
def run(api, evaluator, commands):
    obey(evaluator)
    return lambda *words: commands.run(*words, runscore_url=api.url, runscore_key=ADMIN_KEY)


def gate(run, *more):
    return run("compare", "--baseline", "old", "--candidate", "new", "--fail-on-regression", *more)


CASES = {
    "crashes": (passes(50), passes(25) + [CRASHES] * 25, None, 1, "0 failed and 25 unscored of 50"),
    "errors": (passes(50), passes(5) + [FAILS] * 45, None, 1, "45 failed and 0 unscored of 50"),
    "15 tasks": (passes(15), passes(15, 0), 15, 1, "passed (1 to 0, 15 tasks worse and 0 better"),
    "15 runs": (passes(15), passes(15, 0), None, 1, "clearly worse: passed"),
    "8 break": (MIXED, passes(8, 0) + MIXED[8:], 50, 1, "8 tasks worse and 0 better"),
    "booleans": (passes(25, True), passes(25, False), None, 1, "clearly worse: passed (1 to 0"),
    "equal": (MIXED, MIXED[::-1], 50, 0, ""),
    "a new score": (passes(25), [done(passed=1, more=0, kind="a")] * 25, None, 0, ""),
    "few": (passes(5), passes(5), None, 6, "too few to tell: passed"),
    "few tasks": (passes(40), passes(40), 2, 6, "40 runs of 2 tasks"),
    "4 of 31 break": (passes(93), (passes(4, 0) + passes(27)) * 3, 31, 1, "4 tasks worse and 0 better"),
    "a lost score": ([done(passed=1, tone=1)] * 25, [done(passed=1, tone=None)] * 25, None, 6, "lacks"),
    "half null": (passes(50), passes(25) + passes(25, None), 50, 6, "25 of 50 results have it"),
    "null on both": (passes(25) + passes(25, None), passes(25) + passes(25, None), None, 0, ""),
    "both failing": (passes(25) + [FAILS] * 5, passes(25) + [FAILS] * 5, None, 6, "over a tenth"),
    "a thin baseline": (
        passes(20) + [FAILS] * 30,
        passes(20) + passes(30, 0),
        50,
        6,
        "on 30 of the candidate's",
    ),
    "one wild value": (
        passes(29, 30) + passes(1, -900),
        passes(30, 10),
        30,
        1,
        "29 tasks worse and 1 better",
    ),
    "only text": (passes(5, "yes"), passes(5, "no"), None, 5, "no score that is a number"),
    "all failed": (passes(25), [FAILS] * 25, None, 5, "the candidate has no score (25 failed"),
}


@pytest.mark.parametrize(("old", "new", "tasks", "code", "why"), CASES.values(), ids=CASES)
def test_the_gate_passes_only_on_evidence(api, run, old, new, tasks, code, why):
    release(api, "old", old, tasks=tasks)
    release(api, "new", new, tasks=tasks)
    gated = gate(run)
    assert (gated.returncode, why in gated.stderr) == (code, True), gated.stderr


def test_a_part_of_the_suite_is_named_and_a_mistyped_direction_does_not_pass(api, run):
    release(api, "old", passes(60), tasks=60)
    release(api, "new", passes(22), tasks=60)
    partial, allowed = gate(run), gate(run, "--some-tasks")
    assert (partial.returncode, allowed.returncode) == (6, 0)
    assert "on 38 of the baseline's 60 tasks; if that is meant, pass --some-tasks" in partial.stderr
    assert "left out are 38 tasks with a score only in the baseline" in allowed.stdout
    gated = gate(run, "--all-tasks", "--lower-is-better", "pased")
    assert gated.returncode == 6
    assert "on 38 of the baseline's tasks; lower_is_better names pased" in gated.stderr


def test_a_sampled_judge_that_fails_on_the_candidate_is_named(api, run, second):
    api.post(
        "/v1/evaluators", json={"name": "judge", "url": second.url, "sample_rate": 0.3}
    ).raise_for_status()
    second.on_post = lambda call: FAILS if call.json["session_id"].startswith("new") else done(tone=1)
    api.add(
        *(
            event(kind, 0, f"{name}-{number}", release=name, reply=done(passed=1))
            for name in ("old", "new")
            for number in range(60)
            for kind in ("agent_start", "agent_end")
        )
    )
    gated = gate(run, "--wait", "60")
    assert (gated.returncode, "clearly more runs without a score by judge" in gated.stderr) == (1, True)


def test_it_waits_for_scores_and_its_summary_keeps_text_as_text(api, evaluator, run):
    key = "a|b <img> @team [x](y)"
    release(api, "old", [done(**{key: 1})] * 40, tasks=20)
    later = threading.Timer(2, release, (api, "new", [done(**{key: 0})] * 40), {"tasks": 20})
    later.start()
    gated = gate(run, "--wait", "60", "--markdown")
    later.join()
    assert (gated.returncode, gated.stdout.splitlines()[0]) == (1, "### Worse: new against old")
    assert "| a\\|b \\<img\\> @\u200bteam \\[x\\](y) | 1 (40) | 0 (40) | -1 |" in gated.stdout
    assert "pass^2 1.000 to 0.000" in gated.stdout


def test_a_slice_is_exported_whole_or_as_tasks(api, run, tmp_path):
    release(api, "old", passes(4, 0) + passes(2), tasks=3)
    release(api, "live", passes(1, 0), at=60, tags={"plan": "pro"})
    whole = run("export", "--score", "passed:..0", "--release", "old").stdout.splitlines()
    assert list(map(json.loads, whole)) == [api.read(f"/v1/sessions/old-{n}/export") for n in (3, 2, 1, 0)]

    file = tmp_path / "tasks.jsonl"
    assert run("export", "--score", "passed:..0", "--tasks", "-o", str(file)).returncode == 0
    tasks = [(one["task_id"], one["question"], one["tags"]) for one in map(json.loads, file.open())]
    assert tasks == [
        ("live-0", "Do 0", {"plan": "pro"}),
        ("t0", "Do 3", {}),
        ("t2", "Do 2", {}),
        ("t1", "Do 1", {}),
    ]

    kept = file.read_text()
    codes = [run("export", *words, "-o", str(file)).returncode for words in (["--release", "none"], [])]
    assert (codes, file.read_text()) == ([5, 2], kept)


def test_a_move_to_a_model_with_no_price_is_no_saving(api, run):
    for name, large in (("old", "gpt-4o"), ("new", "acme-giant-9")):
        calls = itertools.product(range(30), ("gpt-4o-mini", large))
        tokens = {"input_tokens": 20_000, "output_tokens": 10}
        api.add(*(event("model_response", 0.5, f"{name}-{at}", model=model, **tokens) for at, model in calls))
        release(api, name, passes(30), tasks=30)

    for option in ("--measure", "--only"):
        result = gate(run, option, "run/cost_usd")
        assert (result.returncode, re.findall("run/cost_usd  .*  (.+)", result.stdout)) == (6, ["too few"])
        assert "run/cost_usd is not known, for some model calls have no price" in result.stderr
    unasked = gate(run)
    assert unasked.returncode == 0
    assert "unpriced calls, in 0 of the baseline's runs and 30 of the candidate's" in unasked.stdout
    assert "unpriced calls in 30" in run("breakdown", "--by", "release").stdout


def test_the_gate_heeds_the_runs_that_pairing_by_task_leaves_out(api, run):
    without_task = {"old": passes(20), "new": passes(20, 0), "many": passes(30)}
    for name in without_task:
        release(api, name, MIXED * 4, tasks=200)
    for name, alone in without_task.items():
        api.add(
            *(
                event("agent_end", 1, f"{name}-alone-{at}", release=name, reply=one)
                for at, one in enumerate(alone)
            )
        )
    api.evaluated(670)

    worse = gate(run)
    assert (worse.returncode, "are clearly worse: passed (1 to 0)" in worse.stderr) == (6, True)
    assert "the runs with no task, 20 in the baseline, and 20 in the candidate" in worse.stdout
    many = gate(run, "--candidate", "many")
    assert (many.returncode, "left out of passed: 30 of 230" in many.stderr) == (6, True)
    assert gate(run, "--baseline", "many", "--candidate", "old").returncode == 0
    mistyped = gate(run, "--evaluator", "default", "--evaluator", "tnoe")
    assert (mistyped.returncode, "tnoe" in mistyped.stderr) == (2, True)


def test_a_run_that_is_on_both_sides_is_not_paired_with_itself(api, run):
    api.add(*(event("tool_use", 0.5, f"r-{at}", tool_name="any") for at in range(80)))
    api.add(*(event("tool_use", 0.6, f"r-{at}", tool_name="new") for at in range(40)))
    release(api, "r", passes(40, 0) + passes(40))

    result = gate(run, "--by", "tool", "--baseline", "any", "--candidate", "new")
    assert (result.returncode, "Runs that are on both sides: 40." in result.stdout) == (1, True)
    assert "0.5 (80)" in result.stdout
