"""The event client."""

import os
import time
import uuid
from datetime import timedelta
from typing import Any, Self

from runscore import stopping
from runscore.delivery import EVENTS, LABELS, LineSender
from runscore.encoding import event_as_json_line
from runscore.run import Run
from runscore_contracts.limits import MAX_EVENT_BYTES, MIB, describe_size
from runscore_contracts.times import EPOCH, format_time


class Client:
    """Sends events in the background. It never blocks or raises into the agent, and logs what it drops.

    `url` and `key` default to `RUNSCORE_URL` and `RUNSCORE_KEY`. While the server is away, up to
    `max_buffer_bytes` of events wait in memory, and the program's exit waits up to `exit_timeout` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        environment: str | None = None,
        *,
        release: str | None = None,
        max_buffer_bytes: int = 64 * MIB,
        exit_timeout: float = 30,
    ) -> None:
        url = url or os.environ.get("RUNSCORE_URL") or "http://127.0.0.1:8080"
        key = (key or os.environ.get("RUNSCORE_KEY") or "").strip()
        self._has_key = bool(key)
        self._events, self._labels = (
            LineSender(route, url.strip(), key, max_buffer_bytes, exit_timeout) for route in (EVENTS, LABELS)
        )
        self._environment = environment or "dev"
        self._release = release
        self._last_micros = 0
        stopping.flush_on_sigterm()

    def session(self, agent_id: str, session_id: str | None = None, **fields: Any) -> Run:
        """Returns a run to use in `with`. The `fields`, such as `goal`, go on its `agent_start` event."""
        stopping.flush_on_sigterm()
        release = {} if self._release is None else {"release": self._release}
        session_id = uuid.uuid4().hex if session_id is None else session_id
        return Run(self.event, session_id, agent_id, release | fields)

    def event(self, event_type: str, /, *, session_id: str, agent_id: str, **fields: Any) -> None:
        """Sends one event of any type. Its fields are read now, so the caller may change them afterwards."""
        # A clock that steps back must not reorder a transcript.
        self._last_micros = micros = max(time.time_ns() // 1000, self._last_micros)
        event = {
            "timestamp": format_time(EPOCH + timedelta(microseconds=micros)),
            "session_id": session_id,
            "agent_id": agent_id,
            "environment": self._environment,
            **fields,
            "type": event_type,
            # The server takes equal lines in different requests for one event.
            "nonce": os.urandom(8).hex(),
        }
        self._encode_and_queue(self._events, event, urgent=event_type == "agent_end")

    def feedback(
        self,
        session_id: str,
        value: bool | float | str,
        *,
        key: str = "thumbs",
        comment: str | None = None,
        user_id: str | None = None,
    ) -> None:
        """Sends an end user's verdict on a run as a label, which replaces their earlier one. No evaluator sees it."""
        label = {"session_id": session_id, "key": key, "value": value, "comment": comment}
        author = "user" if user_id is None else user_id
        self._encode_and_queue(self._labels, {**label, "author": author, "source": "user"})

    def _encode_and_queue(
        self, delivery: LineSender, fields: dict[str, Any], *, urgent: bool = False
    ) -> None:
        try:
            line = event_as_json_line(fields)
        except Exception as error:
            delivery.record_dropped(1, f"it cannot be written as JSON ({type(error).__name__})")
            return
        if not self._has_key:
            delivery.record_dropped(1, "there is no key; pass one or set RUNSCORE_KEY")
        elif len(line) > MAX_EVENT_BYTES:
            delivery.record_dropped(1, f"it is over the limit of {describe_size(MAX_EVENT_BYTES)}")
        else:
            delivery.queue_line(line, urgent=urgent)

    @property
    def dropped(self) -> int:
        """Counts the events and labels that this process has had to give up."""
        return self._events.dropped + self._labels.dropped

    def flush(self, timeout: float | None = 30) -> bool:
        """Waits until nothing is left to send, and returns whether all that was sent since the last flush is stored.

        It returns False if the time ran out, or if an event or a label was dropped.
        """
        senders, started = (self._events, self._labels), time.monotonic()
        dropped_earlier = sum(sender.dropped_before_last_flush for sender in senders)
        are_events_sent = self._events.flush(timeout)
        are_labels_sent = self._labels.flush(timeout and max(timeout - (time.monotonic() - started), 0))
        if not (are_events_sent and are_labels_sent):
            # The caller may take this for a timeout alone, so the next flush still tells of any drop.
            return False
        for sender in senders:
            sender.dropped_before_last_flush = sender.dropped
        return self.dropped == dropped_earlier

    def close(self, timeout: float | None = 30) -> None:
        self.flush(timeout)
        self._events.close()
        self._labels.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
