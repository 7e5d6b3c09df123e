"""A real HTTP evaluator that answers as each test tells it to, and remembers every call."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    """A request that the evaluator received. `at` is on the monotonic clock."""

    method: str
    path: str
    headers: dict
    body: bytes
    caller_port: int
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def types(self):
        return [event["event_type"] for event in self.json["events"]]


@dataclass
class Answer:
    """An HTTP reply. With `trickle_secs`, its body is sent a byte at a time with that pause."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    trickle_secs: float = 0


@dataclass
class RawBytes:
    """Bytes that are written to the socket as they are, after which the socket is closed."""

    data: bytes


HANG_UP = RawBytes(b"")


def done(**scores):
    return {"status": "done", "scores": scores}


def pending(job_id="job-1", **fields):
    return {"status": "pending", "job_id": job_id, **fields}


def in_turn(*answers):
    """Gives each answer once, and the last one from then on."""
    remaining = list(answers)

    def answer(call):
        chosen = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return chosen(call) if callable(chosen) else chosen

    return answer


def reward(call):
    """Scores a session by the `reward` field of its last `agent_end`."""
    ends = [event["payload"] for event in call.json["events"] if event["event_type"] == "agent_end"]
    return done(reward=ends[-1]["reward"])


class Gate:
    """An answer that holds each call until `open` is called."""

    def __init__(self, answer=None):
        self._opened = threading.Event()
        self._answer = answer or done(quality=1)

    def __call__(self, call):
        # The wait is longer than any test may take, so that none passes because the gate gave way by itself.
        self._opened.wait(600)
        return self._answer

    def open(self):
        self._opened.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Call(self.command, self.path, headers, body, self.client_address[1]))
        with suppress(OSError):
            self._write(answer)

    do_POST = do_GET

    def _write(self, answer):
        if isinstance(answer, RawBytes):
            self.close_connection = True
            self.wfile.write(answer.data)
            return
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in [body[at : at + 1] for at in range(len(body))] if answer.trickle_secs else [body]:
            self.wfile.write(part)
            time.sleep(answer.trickle_secs)


class FakeEvaluator(ThreadingHTTPServer):
    """Set `on_post`, `on_poll` and `on_config` to an answer, or to a function from the call to one."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.on_post, self.on_poll, self.on_config = done(quality=1), done(quality=1), {}
        self.posts, self.polls, self.config_reads = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A caller that hangs up is part of many tests."""

    def answer(self, call):
        if call.method == "POST":
            calls, answer = self.posts, self.on_post
        elif "/evaluate/" in call.path:
            calls, answer = self.polls, self.on_poll
        elif call.path.endswith("/config"):
            calls, answer = self.config_reads, self.on_config
        else:
            return {"status": "ok"}
        calls.append(call)
        return answer(call) if callable(answer) else answer
