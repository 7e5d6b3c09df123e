"""How fast, and how soon, sessions are scored."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks import workloads
from benchmarks.rig import WARM_UP_SESSIONS, median_of_three, post_all, rates, warm_up
from runscore_contracts.limits import MIB
from tests.support.api import Api, event, eventually
from tests.support.evaluators import add
from tests.support.servers import sql


def _wait_for_results(api, count):
    done = "SELECT count(*) FROM evaluations WHERE status = 'done'"
    started = time.time()
    while sql(api.database_url, done)[0][0] < count:
        assert time.time() - started < 300
        time.sleep(1)


def _score_all(api, sessions, per_session, evaluators=1):
    """Returns the seconds from the first request to the last result, and when each result came."""
    bodies = workloads.bodies(workloads.event_lines(sessions, per_session))
    warm_up(api)
    _wait_for_results(api, WARM_UP_SESSIONS * evaluators)
    started = time.time()
    post_all(f"{api.url}/v1/events", bodies, 2)
    _wait_for_results(api, (WARM_UP_SESSIONS + sessions) * evaluators)
    completed = sql(api.database_url, "SELECT completed_at FROM evaluations ORDER BY 1")
    times = [at.timestamp() for (at,) in completed if at.timestamp() > started]
    return times[-1] - started, times


def _steady_rate(times, skip):
    return (len(times) - 2 * skip) / (times[-skip - 1] - times[skip - 1])


def _pipeline_and_bare_loop(rig):
    with rig.runscore(evaluator_secs=0) as api:
        ours = 5000 / _score_all(api, 5000, 20)[0]
        transcripts = [
            api.export(row["session_id"]).content for row in api.read("/v1/sessions", limit=200)["sessions"]
        ]
    return ours, 10_000 / post_all(f"{rig.evaluator}/0/evaluate", transcripts * 50, 8)


def pipeline(rig):
    work = "Whole pipeline: 20 events a session, instant evaluator"
    yield median_of_three(work, lambda: _pipeline_and_bare_loop(rig), "sessions", "bare httpx loop")


def evaluators(rig):
    def seconds_with(*their_secs):
        with rig.runscore(evaluator_secs=0) as api:
            for number, seconds in enumerate(their_secs):
                add(api, f"other-{number}", f"{rig.evaluator}/{seconds}")
                eventually(lambda: all(one["checked_at"] for one in api.read("/v1/evaluators")["evaluators"]))
            time.sleep(2)
            return _score_all(api, 3000, 20, 1 + their_secs.count(0))[0]

    kinds = (), (0,), (0, 0), (0, 25)
    one, two, three, beside_hanging = map(
        statistics.median, zip(*([seconds_with(*kind) for kind in kinds] for _ in range(3)), strict=True)
    )
    yield rates(
        "Two evaluators beside a hanging one", 3000 / beside_hanging, 3000 / two, "sessions", "the two alone"
    )
    further = f"a further result costs {(three - one) / 2 / one:.2f} of the first"
    yield "Three evaluators", f"{3000 / three:,.0f} sessions/s", f"one: {3000 / one:,.0f}/s", further


def latency(rig):
    waits = []
    with rig.runscore(evaluator_secs=0) as api:
        for number in range(520):
            api.add(*(event("step", at, str(number)) for at in range(19)))
            time.sleep(0.02)
            sent = time.perf_counter()
            api.add(event("agent_end", 20, str(number)))
            while not api.read("/v1/evaluations", session_id=number)["evaluations"]:
                assert time.perf_counter() - sent < 30
                time.sleep(0.002)
            waits.append(1000 * (time.perf_counter() - sent))
    cuts = statistics.quantiles(waits[20:], n=100)
    yield (
        "`agent_end` sent to result read, lightly loaded",
        f"p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms",
        "a queue's 2 s idle poll",
        f"{2000 / cuts[49]:.0f}x",
    )


def slots(rig):
    with rig.runscore(evaluator_secs=1, evaluator_workers=128) as api:
        _, times = _score_all(api, 6144, 20)
    yield rates("Evaluator taking 1 s, 512 slots", _steady_rate(times, 512), 512, "sessions", "512 slots")


def dispatchers(rig):
    found = {}
    for count in (1, 2, 4):
        with rig.runscore(
            evaluator_secs=0.2, services=("ingest", "scheduler", *["dispatcher"] * count)
        ) as api:
            found[count] = _steady_rate(_score_all(api, 320 * count, 20)[1], 32 * count)
        linear = found[1] * count if count > 1 else 8 / 0.2
        yield rates(
            f"Dispatchers: {count}, evaluator taking 200 ms",
            found[count],
            linear,
            "sessions",
            "linear" if count > 1 else "8 slots",
        )


def long_session(rig):
    lines = [
        line[: line.index(b'"text"')] + b'"text": "' + b"x" * 200 + b'"}'
        for line in workloads.event_lines(1, 100_000)
    ]
    with rig.runscore(evaluator_secs=0) as api, Api(api.url) as other, ThreadPoolExecutor(1) as pool:
        post_all(f"{api.url}/v1/events", workloads.bodies(lines[:-1], 1000), 1)
        server, finished = psutil.Process(api.process.pid), threading.Event()
        before = server.memory_info().rss

        def watch():
            slowest = peak = 0
            while not finished.wait(0.005):
                asked = time.perf_counter()
                other.get("/ready")
                slowest, peak = max(slowest, time.perf_counter() - asked), max(peak, server.memory_info().rss)
            return slowest, peak

        watching = pool.submit(watch)
        try:
            api.post("/events", content=lines[-1])
            (result,) = eventually(api.evaluations)
            assert (result["status"], result["event_count"]) == ("done", 100_000)
            size = len(api.export(result["session_id"]).content)
        finally:
            finished.set()
        slowest, peak = watching.result()
    ours = f"{(peak - before) / MIB:.0f} MiB more; other requests waited up to {1000 * slowest:.0f} ms"
    yield (
        "A session of 100,000 events, evaluated and exported",
        ours,
        f"its size: {size / MIB:.0f} MiB",
        f"{(peak - before) / size:.1f}x",
    )
