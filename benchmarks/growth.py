"""What ten times the spans or sub-agents of one run cost, in the CPU time of Runscore and its Postgres."""

import psutil

from tests.support.api import event, eventually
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
