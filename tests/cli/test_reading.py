import json
import signal
import statistics
import sys
from datetime import UTC, datetime

import pytest

from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.evaluator import Answer, done, in_turn, pending
from tests.support.simulated import REWARDS, RUNS, USUAL
from tests.support.tools import run


@pytest.fixture
def cli(commands):
    def call(api, *arguments, code=0, key=ADMIN_KEY):
        finished = commands.run(*arguments, runscore_url=api.url, runscore_key=key)
        assert (finished.returncode, "Traceback" in finished.stderr) == (code, False), finished.stderr
        return json.loads(finished.stdout) if "--json" in arguments else finished.stdout + finished.stderr

    return call


def test_the_aggregate_is_a_table_with_a_bar(cli, simulated_runs):
    rewards = REWARDS[USUAL]
    mean, median = statistics.fmean(rewards), statistics.median(rewards)
    bar = ("█" * round(mean * 10)).ljust(10, "░")
    table = cli(simulated_runs, "evals", "--aggregate", "--latest", "--env", USUAL)
    assert f"{len(rewards)} evaluations of {len(rewards)} sessions" in table
    assert (
        table.splitlines()[-1].split()
        == f"reward {len(rewards)} {mean:.2f} {bar} 0.00 {median:.2f} 1.00".split()
    )


def test_the_lists_are_filtered_and_go_on_past_one_page(cli, simulated_runs):
    def listed(name, *arguments):
        return sorted(row["session_id"] for row in cli(simulated_runs, *arguments, "--json")[name])

    assert listed("sessions", "sessions", "--all") == sorted(run.session_id for run in RUNS)
    passed = {run.session_id for run in RUNS if run.reward}
    all_but_one = listed("evaluations", "evals", "--latest", "--score", "reward:1..", "-n", len(passed) - 1)
    assert len(all_but_one) == len(passed.intersection(all_but_one)) == len(passed) - 1
    assert listed("events", "events", "--type", "tool_result", "--errors", "--all") == sorted(
        run.session_id for run in RUNS for _ in range(run.failed_calls)
    )


def test_since_and_until_take_a_duration_or_a_time(cli, api):
    api.add_run("old")
    api.add(event("agent_end", session_id="new") | {"timestamp": datetime.now(UTC).isoformat()})
    api.evaluated(2)
    assert [row["session_id"] for row in cli(api, "sessions", "--since", "2h", "--json")["sessions"]] == [
        "new"
    ]
    assert [
        row["session_id"]
        for row in cli(api, "evals", "--by-start", "--until", "2026-03-02", "--json")["evaluations"]
    ] == ["old"]
    assert "is ambiguous" in cli(api, "events", "--since", "03/04/2026", code=2)


def test_stored_text_is_neither_markup_nor_an_escape_sequence(cli, api, evaluator):
    odd = "[bold]:smile:/\x1b]0;x\x07"
    evaluator.on_post = {
        "status": "done",
        "scores": {odd: 12, "word": odd},
        "reasoning": {odd: odd},
        "summary": odd,
    }
    api.add_run(odd, goal=odd)
    api.result(odd)
    for arguments in (
        ["sessions"],
        ["events"],
        ["evals"],
        ["evals", "--aggregate"],
        ["re-evaluate", odd, "--wait"],
    ):
        shown = cli(api, *arguments)
        assert "[bold]:smile:/" in shown
        assert "\x1b" not in shown


def test_export_re_evaluate_and_jobs(cli, api, evaluator, tmp_path):
    evaluator.on_post = in_turn(
        done(quality=0), done(quality=1), Answer(status=400), pending(next_poll_secs=999)
    )
    api.add_run("a/b")
    api.result("a/b")
    cli(api, "export", "a/b", "-o", tmp_path / "out.json")
    assert (
        (tmp_path / "out.json").read_bytes() == cli(api, "export", "a/b").encode() == evaluator.posts[0].body
    )
    assert cli(api, "re-evaluate", "a/b", "--wait", "--json")["scores"] == {"quality": 1}
    assert "HTTP 400" in cli(api, "re-evaluate", "a/b", "--wait", code=1)
    assert cli(api, "re-evaluate", "a/b") == "Queued.\n"
    assert "already in flight" in cli(api, "re-evaluate", "a/b", code=1)
    assert cli(api, "jobs").splitlines()[-1].split()[:4] == ["a/b", "default", "polling", "1"]


def test_exit_codes_tell_failures_apart(cli, start):
    api = start(evaluator_endpoint=None)
    api.add_run()
    assert "score_filters" in cli(api, "sessions", "--score", "tone", code=2)
    assert "lacks events:read" in cli(api, "events", code=4, key=api.new_key("events:add")["key"])
    assert "no session" in cli(api, "export", "unknown", code=5)
    assert "no evaluator is set" in cli(api, "re-evaluate", "s1", code=1)
    api.stop()
    assert "cannot reach" in cli(api, "jobs", code=3)


def test_follow_prints_new_events_whatever_their_timestamps_and_outlasts_a_restart(commands, start):
    api = start("ingest", "query")
    api.add(event("note", n=0))
    follower = commands.spawn(
        "events", "-f", "--json", "--type", "note", runscore_url=api.url, runscore_key=ADMIN_KEY
    )
    eventually(lambda: "Following" in follower.log.read_text())
    api.stop()
    start("ingest").add(event("note", -999, n=1), event("other"))
    start("ingest", "query", port=api.base_url.port).add(event("note", n=2))
    eventually(lambda: '"n": 2' in follower.log.read_text())
    follower.send_signal(signal.SIGINT)
    follower.wait(60)
    assert [
        json.loads(line)["payload"]["n"] for line in follower.log.read_text().strip().splitlines()[1:]
    ] == [1, 2]


def test_a_keys_whole_life(cli, start):
    api = start("query")
    secret = cli(api, "keys", "create", "reader", "-p", "events:read,keys:read", "--expires", "90d").split()[
        0
    ]
    assert cli(api, "keys", "--json", key=secret)["keys"][1]["expires_at"] > datetime.now(UTC).isoformat()
    assert "no permission is called event:read" in cli(
        api, "keys", "create", "typo", "-p", "event:read", code=2
    )
    renewed = cli(api, "keys", "regenerate", "reader", "--json")["key"]
    assert cli(api, "events", key=renewed) == "No event matches.\n"
    cli(api, "keys", "disable", "reader")
    assert cli(api, "keys", "list").splitlines()[-1].split()[:2] == ["reader", "disabled"]
    cli(api, "keys", "disable", "unknown", code=5)


def test_help_loads_no_server_library():
    program = "import atexit, sys, runscore_cli.main as cli; atexit.register(lambda: print(*sys.modules)); cli.main()"
    loaded = run(sys.executable, "-c", program, "--help").split()
    assert "re-evaluate" in loaded
    assert not {"fastapi", "httpx", "pydantic", "sqlalchemy", "faststream", "rich"} & set(loaded)
