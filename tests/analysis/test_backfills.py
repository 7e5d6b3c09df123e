from collections import Counter

from tests.support.api import ADMIN_KEY, Api, event, eventually, lines
from tests.support.docs import blocks, run_shell
from tests.support.evaluator import Answer, Gate, done, in_turn, pending
from tests.support.servers import sql
from tests.support.sizes import sized


def history(api, count):
    api.add(*(event("note", session_id=f"old-{number:05}") for number in range(count)))


def progress(api, backfill):
    return api.read(f"/v1/backfills/{backfill['id']}")


def test_each_session_gets_one_evaluation_through_a_kill_and_a_live_one_does_not_wait(commands, settings):
    count = sized(1000, 10_000)
    up = ("up", "--data-dir", commands.home / "up")
    settings["evaluator_request_timeout_ms"] = 3000
    first = commands.start(*up, **settings)
    with Api(first.url) as api:
        history(api, count)
        backfill = api.post("/v1/backfills").json()
        eventually(lambda: progress(api, backfill)["finished"] > 100)
        api.add_run("live")
        api.result("live")
        assert progress(api, backfill)["finished"] < count // 2
        eventually(lambda: progress(api, backfill)["finished"] >= count // 2, 200)
    first.kill()
    with Api(commands.start(*up, **settings).url) as api:
        eventually(lambda: progress(api, backfill)["status"] == "done", 200)
        assert [progress(api, backfill)[name] for name in ("total", "finished", "failed")] == [
            count,
            count,
            0,
        ]
    rows = sql(settings["database_url"], "SELECT count(*), min(trigger) FROM evaluations GROUP BY session_id")
    assert Counter(map(tuple, rows)) == {(1, "backfill"): count, (1, "agent_end"): 1}


def test_a_backfill_takes_half_of_the_slots_and_few_jobs_and_can_be_cancelled(api, evaluator):
    gate = Gate()
    evaluator.on_post = lambda call: gate(call) if call.json["session_id"].startswith("old") else done()
    history(api, 200)
    assert api.post("/v1/backfills", json={"dry_run": True}).json()["total"] == 200
    backfill = api.post("/v1/backfills").json()
    assert api.post("/v1/backfills").json()["id"] == backfill["id"]
    eventually(lambda: len(evaluator.posts) == 4)
    api.add_run("live")
    api.result("live")
    assert (len(evaluator.posts), len(api.jobs())) == (5, 8)

    assert api.post(f"/v1/backfills/{backfill['id']}/cancel").json()["status"] == "cancelled"
    assert api.post(f"/v1/backfills/{backfill['id']}/cancel").status_code == 409
    gate.open()
    eventually(lambda: not api.jobs())
    assert progress(api, backfill)["finished"] == len(api.evaluations()) - 1 <= 8


def test_the_list_is_fixed_at_the_start_and_a_session_in_flight_is_come_back_to(api, evaluator):
    evaluator.on_post = in_turn(gate := Gate(), done())
    api.add_run("busy", environment="prod")
    eventually(lambda: evaluator.posts)
    api.add(event("note", 0, "idle", environment="prod"), event("note", 0, "other"))
    backfill = api.post("/v1/backfills?environment=prod").json()
    api.add(event("note", 0, "newer", environment="prod"))
    api.result("idle")
    assert progress(api, backfill)["status"] == "running"
    gate.open()
    eventually(lambda: progress(api, backfill)["status"] == "done")
    assert [(row["session_id"], row["trigger"]) for row in api.evaluations()] == [
        ("busy", "backfill"),
        ("busy", "agent_end"),
        ("idle", "backfill"),
    ]


def test_everything_that_failed_is_one_command(api, evaluator, commands, tmp_path):
    evaluator.on_post = in_turn(done(), Answer(status=400), Answer(status=400), done())
    for name in ("fine", "a", "b"):
        api.add_run(name)
        api.result(name)
    environment = commands.environment({"runscore_url": api.url, "runscore_key": ADMIN_KEY})
    assert "is done: 2 of 2 finished" in run_shell(
        blocks("docs/how-to/backfills.md", "sh")[0], tmp_path, environment
    )
    assert (len(api.evaluations()), api.sessions(status="error")) == (5, [])


def test_against_a_failing_evaluator_it_pauses_early_and_says_why(api, evaluator, commands):
    def backfill(*options):
        return commands.run("backfill", *options, runscore_url=api.url, runscore_key=ADMIN_KEY)

    history(api, 229)
    evaluator.on_post = Answer({"error": "no such field"}, 400)
    paused = backfill()
    assert (paused.returncode, "5 failed in a row, the last with: HTTP 400" in paused.stderr) == (1, True)
    eventually(lambda: not api.jobs())
    (found,) = api.read("/v1/backfills")["backfills"]
    assert (found["status"], 5 <= found["failed"] <= 12) == ("paused", True)
    evaluator.on_post = done()
    assert "is done: 229 of 229" in backfill("--resume", found["id"]).stdout
    assert len(api.evaluations()) == 229


def test_one_that_an_outage_has_paused_goes_on_by_itself(api, evaluator):
    history(api, 50)
    evaluator.on_post = Answer(status=401)
    backfill = api.post("/v1/backfills").json()
    eventually(lambda: progress(api, backfill)["status"] == "paused")
    evaluator.on_post = done()
    api.add_run("live")
    eventually(lambda: len(api.sessions(status="done")) == 51)
    eventually(lambda: progress(api, backfill)["status"] == "done")


def test_a_cancelled_ones_deferred_jobs_hold_up_no_other_and_deleted_sessions_are_not_counted(api, evaluator):
    history(api, 100)
    evaluator.on_post = pending(next_poll_secs=3000)
    cancelled = api.post("/v1/backfills").json()
    eventually(lambda: len(api.jobs(status="polling")) == 8)
    api.post(f"/v1/backfills/{cancelled['id']}/cancel")
    evaluator.on_post = gate = Gate()
    backfill = api.post("/v1/backfills").json()
    for number in range(90, 100):
        api.delete(f"/v1/sessions/old-{number:05}")
    gate.open()
    eventually(lambda: progress(api, backfill)["status"] == "done")
    assert [progress(api, backfill)[name] for name in ("total", "finished", "skipped")] == [100, 90, 10]


def test_backfills_that_overlap_pay_once(api, evaluator):
    history(api, 30)
    evaluator.on_post = gate = Gate()
    both = [api.post("/v1/backfills", json=filters).json() for filters in ({}, {"agent_id": "bot"})]
    gate.open()
    eventually(lambda: all(progress(api, one)["status"] == "done" for one in both))
    assert ([progress(api, one)["finished"] for one in both], len(evaluator.posts)) == ([30, 30], 30)


def test_a_mistyped_filter_or_no_evaluator_starts_nothing(start):
    api = start(evaluator_endpoint=None)
    api.add_run()
    assert api.post("/v1/backfills", json={"enviroment": "prod"}).status_code == 422
    assert api.post("/v1/backfills?enviroment=prod").status_code == 400
    assert api.post("/v1/backfills?release=1", json={"release": "2"}).status_code == 400
    assert api.post("/v1/backfills").status_code == 503
    assert api.read("/v1/backfills") == {"backfills": []}


def test_an_empty_filter_is_refused_on_whatever_writes_or_deletes(api, commands, tmp_path):
    api.add_run()
    api.result()
    names = "session_id", "agent_id", "release", "status", "score_filters", "evaluated", "ts_from", "dry_run"
    for name in names:
        for blank in ("", " ", ",", None, [], [""]):
            refused = api.post("/v1/backfills", json={name: blank})
            assert (refused.status_code, f"{name} is empty" in refused.text) == (422, True)
        assert api.post("/v1/backfills", params={name: ""}).status_code == 400
    assert api.post("/v1/prune?before=2999-01-01&dry_run=").status_code == 400
    api.post("/sign-in", data={"key": ADMIN_KEY})
    assert api.get("/backfill?session_id=").status_code == 400

    (tmp_path / "kept.jsonl").write_bytes(lines(event("note")))
    for command in (
        ("backfill", "--session", ""),
        ("backfill", "--env", "", "--status", "done"),
        ("backfill", "--since", ""),
        ("prune", "--older-than", ""),
        ("send", "", "--delete"),
        ("keys", "create", "k", "--permission", ""),
    ):
        assert (
            commands.run(*command, cwd=tmp_path, runscore_url=api.url, runscore_key=ADMIN_KEY).returncode == 2
        )
    assert (tmp_path / "kept.jsonl").exists()
    assert (api.read("/v1/backfills")["backfills"], len(api.evaluations(session_id=""))) == ([], 1)
