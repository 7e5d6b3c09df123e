"""A server process that belongs to one data folder."""

import itertools
import json
import random
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from runscore_cli.failure import CommandError
from runscore_cli.local.data_dir import read_or_create_secret
from runscore_cli.private_files import write_private

_START_WITHIN_SECS = 300
_STOP_WITHIN_SECS = 30
_PORTS = range(12_000, 32_000)
_ports = (_PORTS[index % len(_PORTS)] for index in itertools.count(random.randrange(len(_PORTS))))


def free_port() -> int:
    """Returns a port below those that the system hands out, so that it stays free while its server restarts."""
    for port in itertools.islice(_ports, len(_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise CommandError("no port is free for a private server")


def _becomes_true_within(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class PrivateServer(ABC):
    """Listens on a free loopback port, and needs a random secret so that the machine's other users stay out."""

    name: str
    program: str

    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / self.name
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.port = free_port()
        self.secret = read_or_create_secret(data_dir / f"{self.name}.secret")
        self.log_file = data_dir / f"{self.name}.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._pid_file = data_dir / f"{self.name}.pid"

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def _launch_process(self) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def __enter__(self) -> Self:
        self._stop_orphaned_server()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        self.process = self._launch_process()
        write_private(self._pid_file, json.dumps({"pid": self.process.pid, "port": self.port}))
        answered = _becomes_true_within(lambda: not self.is_running or self._is_ready(), _START_WITHIN_SECS)
        if not (answered and self.is_running):
            self.stop()
            raise self._error_with_log_tail("did not start")

    def stop(self) -> None:
        if self.process:
            # Both servers take SIGINT to mean: drop the clients, write everything out, and exit.
            self.process.send_signal(signal.SIGINT)
            if not _becomes_true_within(lambda: not self.is_running, _STOP_WITHIN_SECS):
                self.process.kill()
                self.process.wait()
        self._pid_file.unlink(missing_ok=True)

    def _stop_orphaned_server(self) -> None:
        """After kill -9 the last run's server is still going. The port tells it from a reused process id."""
        with suppress(FileNotFoundError, psutil.Error):
            last = json.loads(self._pid_file.read_text())
            orphan = psutil.Process(last["pid"])
            if f"-p {last['port']}" in " ".join(orphan.cmdline()):
                orphan.send_signal(signal.SIGINT)
                _becomes_true_within(lambda: orphan.status() == psutil.STATUS_ZOMBIE, _STOP_WITHIN_SECS)

    def _spawn_with_log(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        # The server has a session of its own, so that Ctrl-C reaches it only after the services have stopped.
        with self.log_file.open("ab") as log:
            self.log_file.chmod(0o600)
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd="/", start_new_session=True, **streams, **options)

    def _error_with_log_tail(self, what: str) -> CommandError:
        last_lines = " | ".join(self.log_file.read_text(errors="replace").strip().splitlines()[-3:])
        return CommandError(f"the private {self.name} {what}; {self.log_file} ends: {last_lines}")
