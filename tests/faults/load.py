"""The agents and the evaluator of a fault run."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import httpx

from tests.support.api import Api, event, lines
from tests.support.evaluator import Answer, FakeEvaluator, done, pending

EVENTS_PER_SESSION = 4
_SESSIONS_PER_BATCH = 5


def send_sessions(ports, least, per_second, seed, keep_going):
    """Sends at least `least` sessions, and more while `keep_going()`. Returns how many.

    Each session goes in two requests, in order, and each request is repeated until it is acknowledged.
    """
    chance, sent = random.Random(seed), 0
    with ExitStack() as cleanup:
        clients = [cleanup.enter_context(Api(f"http://127.0.0.1:{port}")) for port in ports]
        while sent < least or keep_going():
            names = [f"s{sent + offset}" for offset in range(_SESSIONS_PER_BATCH)]
            for types in (("agent_start", "tool_use"), ("tool_result", "agent_end")):
                post_until_acknowledged(
                    clients,
                    chance,
                    "/events",
                    content=lines(*(event(kind, 0, name) for name in names for kind in types)),
                )
            sent += len(names)
            time.sleep(len(names) / per_second)
    return sent


def post_until_acknowledged(clients, chance, path, **body):
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            status = chance.choice(clients).post(path, **body).status_code
            assert status in (200, 503), f"{path} answered {status}"
            if status == 200:
                return
        time.sleep(0.1)
    raise AssertionError(f"{path} did not come back")


@dataclass
class HeldCall:
    caller_port: int
    release: Callable
    """Answers the call with a score that must not be recorded."""
    is_repeated: Callable
    """Whether another call has come for the same session."""


class Judge(FakeEvaluator):
    """Slow at times, fails a tenth of its first calls, and defers a fifth. It notes calls that overlap."""

    def __init__(self, seed):
        super().__init__()
        self._seed = seed
        self._lock = threading.Lock()
        self._open, self._calls = Counter(), Counter()
        self._hold = None
        self.overlaps = 0
        self.on_post = lambda call: self._watched(call.json["session_id"], call)
        self.on_poll = lambda call: self._watched(call.path.rpartition("/")[2], call)

    def _watched(self, session_id, call):
        with self._lock:
            self.overlaps += self._open[session_id] > 0
            self._open[session_id] += 1
            self._calls[session_id] += 1
            number = self._calls[session_id]
            chance = random.Random(f"{self._seed} {session_id} {number}")
            hold, self._hold = self._hold, None
        try:
            if hold:
                arrived, released = hold
                arrived.set_result((call.caller_port, session_id, number))
                released.wait(60)
                return done(late=1)
            time.sleep(chance.expovariate(1 / 0.03))
            if call.method == "POST" and number == 1 and chance.random() < 0.1:
                return Answer(status=503)
            return pending(session_id, next_poll_secs=1) if chance.random() < 0.2 else done(late=0)
        finally:
            with self._lock:
                self._open[session_id] -= 1

    @contextmanager
    def holding_one_call(self):
        arrived, released = self._hold = Future(), threading.Event()
        try:
            caller_port, session_id, number = arrived.result(180)
            yield HeldCall(caller_port, released.set, lambda: self._calls[session_id] > number)
        finally:
            released.set()
