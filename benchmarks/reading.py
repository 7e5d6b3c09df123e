"""Aggregates, lists and pages over a million evaluations."""

import itertools
import statistics
import sys
import time

import psutil

from benchmarks.history import database_of
from tests.support.api import ADMIN_KEY
from tests.support.servers import sql

MILLION = 1_000_000

_JSONB_EACH = """
SELECT key, count(*), avg(value::float8), min(value::float8), max(value::float8),
       percentile_cont(0.5) WITHIN GROUP (ORDER BY value::float8)
FROM as_jsonb, jsonb_each(scores) GROUP BY key ORDER BY key
"""
_JSONB_EACH_TIMELINE = """
SELECT date_trunc('day', completed_at), key, avg(value::float8) FROM as_jsonb, jsonb_each(scores) GROUP BY 1, 2
"""

_NAMES = [
    "",
    "agent_id=agent-3",
    "agent_id=rare",
    "environment=staging",
    "environment=rare",
    "environment=dev,staging",
]
_OF_RESULTS = [
    *_NAMES,
    "release=r1",
    "status=error",
    "user_id=user-77",
    "tool=tool-7&tag=plan:pro",
    "score_filters=a:..0.3",
    "score_filters=a:0.9..,b:..0.5",
    "session_id={id}",
]
_OF_EVENTS = [
    *_NAMES,
    "event_type=tool_result",
    "errored=true",
    "error_type=Timeout",
    "session_id={id}",
    "ts_to={past}",
]
_STATES = [f"evaluation_state={state}" for state in ("open", "queued", "stale", "evaluated")]
GROUPS = {
    "evaluations": [
        f"/v1/evaluations?{query}"
        for query in (*_OF_RESULTS, "evaluator_version=v2", "latest_per_session=true", "ts_to={past}")
    ],
    "sessions": [f"/v1/sessions?{query}" for query in (*_OF_RESULTS, *_STATES, "ts_to={past}")],
    "events": [f"/v1/events?{query}" for query in _OF_EVENTS],
    "facets": ["/v1/events/agent_ids", "/v1/evaluations/environments", "/v1/evaluations/score_keys"],
    "web pages": [
        *(f"/sessions?{query}" for query in (*_OF_RESULTS, "window=7d")),
        "/",
        "/?errored=true",
        "/sessions/{id}",
        "/failures?window=auto",
        "/agreement",
        "/review",
        "/measures",
        "/evaluators",
        "/keys",
    ],
    "comparisons": [
        "/v1/evaluations/compare?by=release&baseline=r1&candidate=r2",
        "/compare?baseline=r1&candidate=r2",
    ],
    "comparisons by task": ["/v1/evaluations/compare?by=release&baseline=r3&candidate=r4"],
    "sorted sessions": [
        f"/v1/sessions?sort={sort}&{query}"
        for sort in ("a", "-a", "d", "-run/cost_usd", "run/errors", "-run/duration_secs", "started_at")
        for query in ("", "release=r1", "ts_from={week}", "user_id=user-77", "score_filters=a:0.9..")
    ],
    "sorted sessions that mostly have no score": [
        f"/v1/sessions?sort=a&{query}"
        for query in (
            "evaluated=not_yet",
            "status=error",
            "evaluation_state=open",
            "evaluation_state=queued,stale",
        )
    ],
    "aggregates of a tenth of the rows": [
        f"/v1/evaluations/aggregate?{query}"
        for query in ("agent_id=agent-3", "release=r5,r6", "tag=region:3")
    ],
    "searches with no match": [
        *(f"/v1/{listed}?search=zebra&ts_from={{day}}" for listed in ("events", "sessions")),
        *(f"{page}?search=zebra" for page in ("/", "/sessions")),
    ],
    "breakdowns of a week": [
        f"/v1/breakdown?ts_from={{week}}&by={by}&measures=a,run/cost_usd"
        for by in ("release", "tag:plan", "tool", "user_id")
    ],
    "failures of a week": ["/v1/failures?ts_from={week}", "/v1/failures?ts_from={week}&measures=a"],
    "explanations of a week": [
        "/v1/explain?measure=a&ts_from={week}",
        "/v1/explain?measure=run/cost_usd&ts_from={week}",
        "/v1/explain?measure=a&ts_from={week}&by=release&baseline=r16&candidate=r17",
    ],
    "agreement of a week": ["/v1/agreement?score=a&ts_from={week}", "/agreement?score=a&window=7d"],
    "dashboards": ["/dashboards", "/dashboards/{board}"],
}


def _median_ms(api, path, runs=5):
    def once():
        started = time.perf_counter()
        api.get(path, follow_redirects=True).raise_for_status()
        return 1000 * (time.perf_counter() - started)

    once()
    return statistics.median(once() for _ in range(runs))


def _aggregates(api, scores):
    url = api.database_url
    sql(url, "CREATE TABLE IF NOT EXISTS as_jsonb AS SELECT completed_at, scores::jsonb FROM evaluations")
    sql(url, "VACUUM ANALYZE as_jsonb")
    started = time.perf_counter()
    plain = sql(url, _JSONB_EACH)
    sql(url, _JSONB_EACH_TIMELINE)
    baseline_ms = 1000 * (time.perf_counter() - started)
    ours = api.read("/v1/evaluations/aggregate")["score_stats"]
    for stat, row in zip(ours, plain, strict=True):
        assert all(
            abs(one - other) < 1e-9 for one, other in zip(list(stat.values())[1:], list(row)[1:], strict=True)
        )

    # With a start that is not at midnight, so that part of a day is read from its rows.
    start = sql(url, "SELECT min(started_at) + '1 minute' FROM evaluations")[0][0].timestamp()
    queries = itertools.product(("completed_at", "started_at"), ("true", "false"))
    slowest = max(
        _median_ms(
            api, f"/v1/evaluations/aggregate?time_field={field}&latest_per_session={latest}&ts_from={start}"
        )
        for field, latest in queries
    )
    work = f"Aggregate with timeline, 1M x 4 {scores} scores; the slowest of four kinds"
    return (
        work,
        f"{slowest:.0f} ms",
        f"`jsonb_each`: {baseline_ms / 1000:.1f} s",
        f"{baseline_ms / slowest:.0f}x",
    )


def _signed_in(api):
    """Returns what the paths need to be filled in with."""
    api.post("/sign-in", data={"key": ADMIN_KEY})
    boards = api.read("/v1/dashboards")["dashboards"] or [
        api.post("/v1/dashboards", json={"name": "Week", "definition": {}}).json()
    ]
    newest = sql(api.database_url, "SELECT max(started_at) FROM sessions")[0][0].timestamp()
    return {
        "id": "c4ca4238a0b923820dcc509a6f75849b",
        "past": round(time.time()) - 45 * 86_400,
        "week": newest - 7 * 86_400,
        "day": newest - 86_400,
        "board": boards[0]["id"],
    }


def _times(*apis):
    """The servers take turns, so that a change in the machine's speed falls on both."""
    given = {api: _signed_in(api) for api in apis}
    times = {api: {} for api in apis}
    for path in itertools.chain(*GROUPS.values()):
        rounds = [[_median_ms(api, path.format(**given[api]), 1) for api in apis] for _ in range(9)]
        for api, taken in zip(apis, zip(*rounds, strict=True), strict=True):
            times[api][path] = statistics.median(taken)
    return times.values()


def _idle_share(rig, api, seconds=20):
    postgres = psutil.Process(rig.postgres.process.pid)
    processes = [
        psutil.Process(api.process.pid),
        psutil.Process(rig.nats.process.pid),
        postgres,
        *postgres.children(),
    ]
    before = {one: sum(one.cpu_times()[:2]) for one in processes}
    time.sleep(seconds)
    return sum(sum(one.cpu_times()[:2]) - used for one, used in before.items() if one.is_running()) / seconds


def reads(rig):
    small, large = database_of(rig, MILLION // 10), database_of(rig, MILLION)
    with rig.runscore(large, evaluator_secs=0) as api:
        yield _aggregates(api, "two-decimal")
        with rig.runscore(small, evaluator_secs=0) as other:
            full, tenth = _times(api, other)
        for path in full:
            print(f"{full[path]:6.0f} ms, {tenth[path]:4.0f} at a tenth: {path}", file=sys.stderr)
        for group, paths in GROUPS.items():
            slowest, growth = max(paths, key=full.get), max(full[path] / tenth[path] for path in paths)
            work = f"The slowest of {len(paths)} reads of {group}, at 1M evaluations and 5M events"
            yield (
                work,
                f"{full[slowest]:.0f} ms",
                f"at a tenth: {tenth[slowest]:.0f} ms",
                f"at most {growth:.1f}x",
            )
        yield "Idle at 1M sessions, with Postgres and NATS", f"{_idle_share(rig, api):.1%} of a core", "", ""
    with rig.runscore(database_of(rig, MILLION, rounded=False)) as api:
        yield _aggregates(api, "unrounded")
