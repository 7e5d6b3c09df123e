"""Carries lines to the server from a background thread."""

import atexit
import logging
import math
import os
import random
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

# httpx imports this at its first request. A fork during that import would leave the child half a module.
import httpcore  # noqa: F401
import httpx

from runscore_contracts import __version__
from runscore_contracts.limits import MIB
from runscore_contracts.proxies import proxy_url_unless_loopback
from runscore_contracts.times import parse_retry_after_secs

log = logging.getLogger("runscore")

_THREAD_NAME = "runscore-delivery"
_BATCH_BYTES = MIB
_LINGER_SECS = 0.1
_FIRST_PAUSE_SECS = 0.1
_LONGEST_PAUSE_SECS = 2
_LONGEST_ASKED_PAUSE_SECS = 60
_REPORT_EVERY_SECS = 10
# A gateway answers 404 while its routes are being replaced.
_PASSING_STATUSES = (404, 408, 429)
_PASSING_ERRORS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError)
# A proxy may answer with these statuses to one event that it cannot handle, as well as to all events.
_SUSPICIOUS_STATUSES = (500, 502, 504)
_TRIES_BEFORE_SUSPICION = 3
# A balancer that takes its servers in turn may have given the broken one every body, and a sound one every probe.
_TRIES_IN_A_ROW = 6
_MOST_SET_ASIDE = 20


class Endpoint(NamedTuple):
    path: str
    what: str
    encode_body: Callable[[list[bytes]], bytes]
    most_lines: float = math.inf


EVENTS = Endpoint("/v1/events", "event", b"\n".join)
LABELS = Endpoint("/v1/labels", "label", lambda lines: b'{"labels":[%s]}' % b",".join(lines), 1000)


class LineSender:
    """The sending thread runs only while there is something to send, and is not a daemon. That flushes at exit:
    Python waits for such threads, also in a `multiprocessing` child, which runs no `atexit` function.
    """

    def __init__(
        self, route: Endpoint, url: str, key: str, max_buffer_bytes: int, exit_timeout: float
    ) -> None:
        self._route = route
        self._url = url.rstrip("/").removesuffix("/v1") + route.path
        self._headers = {
            "Authorization": f"Bearer {key}",
            "User-Agent": f"runscore/{__version__}",
            "Content-Type": "application/json",
        }
        self._max_buffer_bytes = max_buffer_bytes
        self._exit_timeout = exit_timeout
        self.reset_buffer_and_connection()
        live_senders.add(self)

    def reset_buffer_and_connection(self) -> None:
        """A forked child calls this, because the buffered lines and the connection belong to its parent."""
        # The lock is re-entrant, because a signal handler may send an event while its thread is sending one.
        self._changed = threading.Condition(threading.RLock())
        self._lines: deque[bytes] = deque()
        self._set_aside: list[bytes] = []
        self._in_flight = self._buffered_bytes = 0
        self._sending = self._urgent = False
        self._http: httpx.Client | None = None
        self._give_up_at: float | None = None
        self._reported_at: dict[str, float] = {}
        self._unreported: dict[str, int] = {}
        self.dropped = 0
        self.dropped_before_last_flush = 0

    def queue_line(self, line: bytes, *, urgent: bool) -> None:
        with self._changed:
            if self._buffered_bytes + len(line) > self._max_buffer_bytes:
                self.record_dropped(1, "the buffer is full (max_buffer_bytes)")
                return
            self._lines.append(line)
            self._buffered_bytes += len(line)
            self._urgent |= urgent
            self._changed.notify_all()
            if self._sending:
                return
            self._sending = True
        if _is_process_exiting():
            # The lines are sent at once, because Python waits for no thread that an `atexit` function starts.
            self._send_until_empty()
            return
        try:
            threading.Thread(target=self._send_until_empty, name=_THREAD_NAME, daemon=False).start()
        except RuntimeError:
            # The process is out of threads. The next event, or the exit, tries again.
            self._sending = False

    def flush(self, timeout: float | None) -> bool:
        with self._changed:
            self._urgent = True
            self._changed.notify_all()
            return self._changed.wait_for(lambda: not self._sending, timeout) and not self._lines

    def log_unsent_as_dropped(self, why: str) -> None:
        """Logs every unsent line as dropped, because the process is about to end."""
        self.record_dropped(len(self._lines) + len(self._set_aside) + self._in_flight, why)
        self._log_drops()

    def close(self) -> None:
        with self._changed:
            if self._http and not self._sending:
                self._http.close()
                self._http = None

    def finish_at_exit(self) -> None:
        if self._lines and not self._sending:
            self._send_until_empty()
        self._log_drops()

    def record_dropped(self, count: int, why: str) -> None:
        with self._changed:
            self.dropped += count
            self._unreported[why] = self._unreported.get(why, 0) + count
            if time.monotonic() >= self._reported_at.get(why, -_REPORT_EVERY_SECS) + _REPORT_EVERY_SECS:
                self._log_drops()

    def _log_drops(self) -> None:
        with self._changed:
            unreported, self._unreported = self._unreported, {}
            self._reported_at = dict.fromkeys(unreported, time.monotonic())
        for why, count in unreported.items():
            log.warning("dropped %d %s(s): %s", count, self._route.what, why)

    def _send_until_empty(self) -> None:
        while batch := self._take_next_batch():
            self._in_flight = len(batch)
            try:
                self._send_batch(batch)
                if not self._lines:
                    while self._set_aside:
                        self._send_batch([self._set_aside.pop(0)], is_last_chance=True)
            except Exception as error:
                why = f"they could not be sent ({type(error).__name__}); are the URL and key right?"
                self.record_dropped(len(batch), why)
            with self._changed:
                self._buffered_bytes -= sum(map(len, batch))
                self._in_flight = 0

    def _take_next_batch(self) -> list[bytes]:
        with self._changed:
            if not self._lines:
                self._sending = self._urgent = False
                self._log_drops()
                self._changed.notify_all()
                return []
            self._changed.wait_for(lambda: self._urgent or self._buffered_bytes >= _BATCH_BYTES, _LINGER_SECS)
            batch = [self._lines.popleft()]
            size = len(batch[0])
            while (
                self._lines
                and len(batch) < self._route.most_lines
                and (size := size + len(self._lines[0])) <= _BATCH_BYTES
            ):
                batch.append(self._lines.popleft())
            self._urgent &= bool(self._lines)
            return batch

    def _send_batch(self, batch: list[bytes], *, is_last_chance: bool = False) -> None:
        response = self._post_until_answered(self._route.encode_body(batch))
        if response is None:
            self.record_dropped(len(batch), "the server was still away at exit (exit_timeout)")
            return
        status = response.status_code
        if status in (413, *_SUSPICIOUS_STATUSES) and len(batch) > 1:
            self._send_batch(batch[: len(batch) // 2])
            self._send_batch(batch[len(batch) // 2 :])
        elif status in _SUSPICIOUS_STATUSES and not is_last_chance and len(self._set_aside) < _MOST_SET_ASIDE:
            self._set_aside += batch
        elif status in (200, 400):
            receipt = response.json()
            for warning in receipt.get("warnings", ())[:1]:
                log.warning("Runscore stored the events, with a warning: %s", warning["reason"])
            if skipped := receipt["skipped"]:
                self.record_dropped(skipped, f"the server refused them: {receipt['errors'][0]['reason']}")
        else:
            self.record_dropped(len(batch), f"the server answered HTTP {status} {response.reason_phrase}")

    def _post_until_answered(self, body: bytes) -> httpx.Response | None:
        """Sending again is safe, since the server stores no line twice.

        A server's error is returned only if it goes on, while a request with nothing in it gets through each time.
        """
        self._http = self._http or httpx.Client(
            headers=self._headers,
            timeout=httpx.Timeout(30, connect=5),
            transport=httpx.HTTPTransport(proxy=proxy_url_unless_loopback(self._url)),
        )
        pause, strikes = _FIRST_PAUSE_SECS, 0
        while not self._is_past_exit_timeout():
            asked_secs = 0.0
            try:
                response = self._http.post(self._url, content=body)
                if response.status_code < 500 and response.status_code not in _PASSING_STATUSES:
                    return response
                is_this_bodys_fault = response.status_code in _SUSPICIOUS_STATUSES and (
                    strikes >= _TRIES_BEFORE_SUSPICION
                    or self._http.post(self._url, content=self._route.encode_body([])).is_success
                )
                strikes = strikes + 1 if is_this_bodys_fault else 0
                if strikes == _TRIES_BEFORE_SUSPICION + _TRIES_IN_A_ROW:
                    return response
                if strikes >= _TRIES_BEFORE_SUSPICION:
                    continue
                cause = f"HTTP {response.status_code}"
                asked_secs = parse_retry_after_secs(response.headers.get("retry-after", ""))
            except _PASSING_ERRORS as error:
                cause = type(error).__name__
            if pause == _FIRST_PAUSE_SECS:
                log.warning("the Runscore server is away (%s); events are kept and sent again", cause)
            pause_secs = max(pause * random.uniform(0.5, 1), min(asked_secs, _LONGEST_ASKED_PAUSE_SECS))
            again_at = time.monotonic() + pause_secs
            while (left_secs := again_at - time.monotonic()) > 0 and not self._is_past_exit_timeout():
                time.sleep(min(left_secs, 0.5))
            pause = min(pause * 2, _LONGEST_PAUSE_SECS)
        return None

    def _is_past_exit_timeout(self) -> bool:
        if self._give_up_at is None:
            self._give_up_at = time.monotonic() + self._exit_timeout if _is_process_exiting() else None
            return False
        return time.monotonic() > self._give_up_at


def _is_process_exiting() -> bool:
    """Returns whether every thread that the program itself waits for has ended."""
    if threading.main_thread().is_alive():
        return False
    awaited = (one for one in threading.enumerate() if not one.daemon and one.name != _THREAD_NAME)
    return not any(one.is_alive() for one in awaited)


live_senders: weakref.WeakSet[LineSender] = weakref.WeakSet()


def _reset_senders_after_fork() -> None:
    for delivery in list(live_senders):
        delivery.reset_buffer_and_connection()


@atexit.register
def _finish_senders_at_exit() -> None:
    for delivery in list(live_senders):
        delivery.finish_at_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_senders_after_fork)
