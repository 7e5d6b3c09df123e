"""How long one organisation's run waits while another imports or prunes a great many."""

import json
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import workloads
from benchmarks.rig import post_all, warm_up
from tests.support.api import Api, event, eventually
from tests.support.evaluators import add
from tests.support.servers import sql

# A smaller scale makes a quick trial.
_SCALE = float(os.environ.get("NEIGHBOURS_SCALE", "1"))
_IMPORTED = int(40_000 * _SCALE)
_PRUNED = int(150_000 * _SCALE)
# After the long pause, the busy organisation has had the service to itself again.
_PAUSES_SECS = (*[0.1] * 9, 2.5)


def _lines_with_unique_ids(sessions):
    """Each run has a user, a task and a tag that no other has."""
    for number in range(sessions):
        ids = {"user_id": f"user-{number}", "task_id": f"task-{number}"}
        tags = {"plan": "abc"[number % 3], "request": f"request-{number}"}
        yield json.dumps(event("agent_start", number, str(number), **ids, tags=tags)).encode()
        yield json.dumps(event("agent_end", number + 1, str(number))).encode()


def _import(url, sessions, events_a_request, senders):
    bodies = workloads.bodies(_lines_with_unique_ids(sessions), events_a_request)
    post_all(f"{url}/v1/events", bodies, senders)


def _import_and_wait_for_scores(url, *how):
    _import(url, _IMPORTED, *how)
    with Api(url) as api:
        while api.read("/v1/evaluation-jobs", limit=1)["jobs"]:
            time.sleep(1)


def _prune(url):
    with Api(url) as api:
        while api.post("/v1/prune?before=2999-01-01").raise_for_status().json()["remaining"]:
            pass
        assert api.read("/v1/events/user_ids") == api.read("/v1/events/tags") == []


def _time_one_run(api, name):
    """Returns the milliseconds from sending a run until its POST is answered, and until its score is read."""
    sent = time.perf_counter()
    api.add_run(name, user_id=name, tags={"plan": "pro"})
    answered = time.perf_counter()
    while not api.read("/v1/evaluations", session_id=name)["evaluations"]:
        assert time.perf_counter() - sent < 120
        time.sleep(0.01)
    return 1000 * (answered - sent), 1000 * (time.perf_counter() - sent)


def _row_for_runs_during(rig, api, title, work, *arguments):
    """The busy organisation's client is a process of its own, so that it does not hold up the stopwatch."""
    with api.new_org("neighbour") as neighbour, ProcessPoolExecutor(1, get_context("fork")) as pool:
        add(neighbour, "quick", f"{rig.evaluator}/0")
        alone = [_time_one_run(neighbour, f"alone-{number}")[1] for number in range(40)][10:]
        started, busy, waits = time.perf_counter(), pool.submit(work, api.url, *arguments), []
        while not busy.done():
            waits.append(_time_one_run(neighbour, f"beside-{len(waits)}"))
            time.sleep(_PAUSES_SECS[len(waits) % len(_PAUSES_SECS) - 1])
        busy.result()
    posts, scores = (
        f"p50 {statistics.median(one):.0f} ms, max {max(one):.0f} ms" for one in zip(*waits, strict=True)
    )
    work_done = f"{title}, in {time.perf_counter() - started:.0f} s"
    return (
        work_done,
        f"{len(waits)} runs: POST {posts}; score {scores}",
        f"Alone: p50 {statistics.median(alone):.0f} ms",
        "",
    )


def beside_an_import(rig):
    for events_a_request, senders in ((500, 4), (2 * _IMPORTED, 1)):
        with rig.runscore(evaluator_secs=0, allowed_urls=rig.evaluator) as api:
            warm_up(api)
            title = (
                f"Beside {_IMPORTED:,} runs being imported and scored, {events_a_request:,} events a request"
            )
            yield _row_for_runs_during(
                rig, api, title, _import_and_wait_for_scores, events_a_request, senders
            )


def beside_pruning(rig):
    with rig.runscore(allowed_urls=rig.evaluator) as api:
        _import(api.url, _PRUNED, 5000, 2)
        eventually(lambda: not sql(api.database_url, "SELECT FROM session_changes LIMIT 1"), 300)
        yield _row_for_runs_during(rig, api, f"Beside {_PRUNED:,} sessions being pruned", _prune)
