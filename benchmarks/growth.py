"""What ten times the work costs: the spans or sub-agents of one run, and the sessions to prune."""

import json
import time

import psutil

from benchmarks import workloads
from benchmarks.rig import post_all
from tests.support.api import event, eventually
from tests.support.servers import sql
from tests.support.spans import agent, as_protobuf, chat

_WORDS = {"gen_ai__input__messages": "Is it far?", "gen_ai__output__messages": "Ten minutes."}


def _send(api, *spans):
    body = as_protobuf(*spans)
    api.post(
        "/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}
    ).raise_for_status()


def _rootless(api, count):
    for first in range(2, count + 2, 500):
        _send(api, *(chat(number, 1, **_WORDS) for number in range(first, first + 500)))
    return 2 * count


def _traced_sub_agents(api, count):
    _send(api, agent(1, None, "lead"), chat(2, 1, **_WORDS))
    for number in range(4, 4 + 2 * count, 2):
        _send(api, chat(number + 1, number, **_WORDS), agent(number, 1, f"helper-{number}"))
    return 4 + 4 * count


def _sub_agents(api, count):
    api.add(event("agent_start"))
    for number in range(count):
        its = {"agent_id": f"helper-{number}", "parent_id": "bot"}
        api.add(event("agent_start", number, **its), event("agent_end", number + 1, **its))
    return 1 + 2 * count


def _cpu_secs(rig, api):
    """Of a process's children, those that have ended are in its own times."""
    tops = [psutil.Process(api.process.pid), psutil.Process(rig.postgres.process.pid)]
    return sum(sum(one.cpu_times()[:4]) for top in tops for one in (top, *top.children(recursive=True)))


def _cost(rig, send, count):
    with rig.runscore(otlp_quiet_secs=3) as api:
        before = _cpu_secs(rig, api)
        events = send(api, count)
        eventually(lambda: api.read("/v1/sessions", limit=1)["sessions"], 300)
        spent = _cpu_secs(rig, api) - before
        assert [session["event_count"] for session in api.sessions()] == [events]
        return spent


def growth(rig):
    for work, send, count in (
        ("spans of a trace with no root", _rootless, 125_000),
        ("traced sub-agents, one a request", _traced_sub_agents, 3000),
        ("sub-agents as events, one a request", _sub_agents, 3000),
    ):
        tenth, whole = _cost(rig, send, count // 10), _cost(rig, send, count)
        yield f"{count:,} {work}", f"{whole:.1f} CPU s", f"A tenth: {tenth:.1f} s", f"{whole / tenth:.1f}x"


_ROWS_READ = """
SELECT sum(seq_tup_read) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) FROM pg_stat_user_tables
"""


def _rows_read_to_prune(rig, sessions):
    """The older half. A model is retired after 100 sessions, and a tool after 300; one rare tool never is."""
    events = (
        json.dumps(event(kind, number, str(number), **fields)).encode()
        for number in range(sessions)
        for kind, fields in (
            ("model_response", {"model": f"model-{number // 100}"}),
            ("tool_result", {"tool_name": f"tool-{number // 300}" if number % 1500 else "rare"}),
            ("hook_completed", {"hook_name": f"hook-{number // 700}"}),
            ("agent_end", {}),
        )
    )

    def rows_read(url):
        # A connection reports what it has read when it closes.
        time.sleep(1)
        return int(sql(url, _ROWS_READ)[0][0])

    with rig.database() as url:
        with rig.runscore(url) as api:
            post_all(f"{api.url}/v1/events", workloads.bodies(events), 1)
            eventually(lambda: not sql(url, "SELECT FROM session_changes"))
        sql(url, "VACUUM ANALYZE")
        before = rows_read(url)
        with rig.runscore(url) as api:
            started, cut = time.perf_counter(), {"before": event("", sessions // 2)["timestamp"]}
            while api.post("/v1/prune", params=cut).raise_for_status().json()["remaining"]:
                pass
            seconds = time.perf_counter() - started
            assert len(api.read("/v1/events/models")) == sessions // 200
        return rows_read(url) - before, seconds


def pruning(rig):
    (tenth, _), (whole, seconds) = (_rows_read_to_prune(rig, sessions) for sessions in (10_000, 100_000))
    ours = f"{whole / 1e6:.1f}M rows read, in {seconds:.0f} s"
    yield (
        "Pruning 50,000 sessions with retired names",
        ours,
        f"A tenth: {tenth / 1e6:.2f}M",
        f"{whole / tenth:.1f}x",
    )
