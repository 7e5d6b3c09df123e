"""One run: load, faults, and then the check. Of three evaluators, one hangs for as long as the faults go on."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from tests.faults import neighbour
from tests.faults.load import EVENTS_PER_SESSION, Judge, send_sessions
from tests.faults.system import REPLICAS, Separate, Up
from tests.support.api import Api, eventually
from tests.support.evaluator import FakeEvaluator, Gate, done
from tests.support.evaluators import add

SERVICE_FAULTS = [f"kill-{name}" for name in REPLICAS]
FAULTS = [*SERVICE_FAULTS, "freeze-dispatcher", "kill-nats", "wipe-nats", "lose-node", "kill-postgres"]


@dataclass
class Outcome:
    sessions: int
    faults: list[str]
    """Only those that were seen to take effect."""
    calls_per_session: float
    overlaps: int
    drained_in_secs: float


def run(folder, faults, *, sessions, per_second, seed, pause_secs=2):
    """Applies `faults` in order under load. Raises AssertionError if the promise is broken."""
    chance = random.Random(seed)
    # With no fault that could cost a lease, no call may time out either.
    timeout = {"timeout_secs": 120} if set(faults) == {"repeat-messages"} else {}
    with (
        Judge(seed) as judge,
        Judge(seed + 1) as limited,
        FakeEvaluator() as hanging,
        FakeEvaluator() as neighbours,
        (Up if "kill-up" in faults else Separate)(folder, judge.url, **timeout) as system,
    ):
        system.launch(nodes=3 if "lose-node" in faults else 1)
        with (
            Api(f"http://127.0.0.1:{system.query_port}") as api,
            closing(api.new_org("other")) as other,
            ThreadPoolExecutor(2) as pool,
        ):
            theirs = {"name": "limited", "url": neighbours.url}
            api.post("/v1/evaluators", json=theirs, headers={"X-Runscore-Org": "other"}).raise_for_status()
            hanging.on_post = gate = Gate(done(late=0))
            add(api, "hanging", hanging)
            add(api, "limited", limited, token="a-token-of-its-own", max_concurrency=16)
            faulting, effective = True, []
            sending = pool.submit(
                send_sessions, system.ingest_ports, sessions, per_second, seed, lambda: faulting
            )
            key = other.headers["authorization"].split()[1]
            busy = pool.submit(
                neighbour.keep_busy,
                key,
                system.ingest_ports,
                system.query_port,
                seed,
                lambda: not sending.done(),
            )
            try:
                for fault in faults:
                    time.sleep(chance.uniform(0.5, 1.5) * pause_secs)
                    if _apply(fault, system, chance, judge):
                        effective.append(fault)
            finally:
                faulting = False
            sent = sending.result()
            gate.open()
            quiet_since = time.monotonic()
            eventually(api.is_ready, 120)
            eventually(
                lambda: (
                    not api.read("/v1/sessions", evaluation_state="queued,evaluating", limit=1)["sessions"]
                ),
                600 + sent / 30,
            )
            drained_in_secs = time.monotonic() - quiet_since
            _check(api, sent)
            neighbour.check(other, busy.result())
        assert system.crashed() == []
        return Outcome(
            sent, effective, len(judge.posts) / sent, judge.overlaps + limited.overlaps, drained_in_secs
        )


def _apply(fault, system, chance, judge):
    def progress():
        before = len(judge.posts)
        eventually(lambda: len(judge.posts) >= before + 100, 120)

    actions = {
        "freeze-dispatcher": lambda: system.freeze_dispatcher(judge),
        "kill-nats": lambda: system.kill_nats(chance),
        "wipe-nats": lambda: system.kill_nats(chance, wipe=True),
        "lose-node": lambda: system.lose_node(chance, progress),
        "kill-postgres": lambda: system.kill_postgres(chance),
        "repeat-messages": lambda: system.repeat_every_message(),
        "kill-up": lambda: system.kill(),
    }
    return actions.get(fault, lambda: system.kill_service(fault.removeprefix("kill-"), chance))()


def _check(api, sent):
    names = sorted(f"s{number}" for number in range(sent))
    events = api.events()
    assert (
        len({(row["session_id"], row["event_type"]) for row in events})
        == len(events)
        == sent * EVENTS_PER_SESSION
    )
    evaluations = api.evaluations()
    pairs = sorted((row["session_id"], row["evaluator"]) for row in evaluations)
    assert pairs == [(name, evaluator) for name in names for evaluator in ("default", "hanging", "limited")]
    results = {(row["status"], row["event_count"], str(row["scores"])) for row in evaluations}
    assert results == {("done", EVENTS_PER_SESSION, "{'late': 0}")}, results
    assert api.jobs() == []
