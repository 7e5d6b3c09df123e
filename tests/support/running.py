"""Runs Runscore for a test, either on a thread, where it starts quickly, or as the real command."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

import uvloop

from runscore_cli import serving
from runscore_domain.errors import UnavailableError
from runscore_runtime import service
from runscore_runtime.auth.keyring import Keyring
from runscore_runtime.backends import connect
from runscore_runtime.http import server
from runscore_runtime.settings import Settings, load_settings
from tests.support.api import eventually

ALL_SERVICES = serving.ALL_SERVICES


def forget_own_settings():
    """Clears Runscore's variables, so that a developer's own cannot point a test at a real database or evaluator."""
    for name in list(os.environ):
        if name.lower() in Settings.model_fields or name.startswith(("RUNSCORE_", "OTEL_")):
            del os.environ[name]


def let_children_be_interrupted():
    """A shell starts a background job with SIGINT ignored, and every child of that job would ignore it too."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def call_on_a_thread(function, *arguments):
    """The test's own thread cannot run an event loop while Playwright has one running there."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def on_a_thread(context, run_loop=uvloop.run):
    """Enters an async context on an event loop of its own, and gives its value."""
    entered, stop = Future(), Future()

    async def run():
        try:
            async with context as value:
                entered.set_result(value)
                await asyncio.wrap_future(stop)
        except BaseException as error:
            (left if entered.done() else entered).set_exception(error)
        else:
            left.set_result(None)

    left = Future()
    thread = threading.Thread(target=run_loop, args=(run(),), daemon=True)
    thread.start()
    value = entered.result(60)
    try:
        yield value
    finally:
        stop.set_result(None)
        left.result(60)
        thread.join(60)


@asynccontextmanager
async def services(names, settings, port=0, database=None):
    """Runs the named services as one server, and gives its URL. They use `database` if one is given."""
    with serving.open_listening_socket("127.0.0.1", port) as listener:
        async with connect(load_settings(**settings)) as backends:
            if database:
                backends = replace(backends, database=database, keyring=Keyring(backends.settings, database))
            if "scheduler" in names:
                await _declare_if_reachable(backends)
            async with service.running(backends, serving.load_services(*names), listener):
                yield serving.listener_url(listener)


async def _declare_if_reachable(backends):
    with suppress(UnavailableError):
        await backends.broker.check(wait_secs=3)
        await backends.declare_streams()


@asynccontextmanager
async def asgi_server(app):
    """Serves an ASGI application on loopback, and gives its URL."""
    with serving.open_listening_socket("127.0.0.1", 0) as listener:
        async with server.serving(app, listener):
            yield serving.listener_url(listener)


class Commands:
    """Runs `runscore` as a process with a home folder of its own. Keyword arguments become environment variables."""

    def __init__(self, home):
        self.home = home
        self.started = []

    def environment(self, settings):
        homes = {"XDG_STATE_HOME": self.home / "state", "XDG_DATA_HOME": self.home / "data", "COLUMNS": 160}
        return {**os.environ, **{name.upper(): str(value) for name, value in {**homes, **settings}.items()}}

    def run(self, *arguments, stdin="", cwd=None, **settings):
        return subprocess.run(
            [sys.executable, "-m", "runscore_cli", *map(str, arguments)],
            env=self.environment(settings),
            input=stdin,
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=200,
        )

    def spawn(self, *arguments, **settings):
        """Starts a command without waiting for it. Its output goes to the file `process.log`."""
        log = self.home / f"command-{len(self.started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "runscore_cli", *map(str, arguments)],
                env=self.environment(settings),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.started.append(process)
        return process

    def start(self, *arguments, **settings):
        """Starts a command that serves HTTP, and returns its process once it is ready at `process.url`."""
        return self.announced(self.spawn(*arguments, "--port", 0, **settings))

    def serve(self, *names, **settings):
        """Starts each service as a process, all at once."""
        return list(
            map(self.announced, [self.spawn("serve", name, "--port", 0, **settings) for name in names])
        )

    def announced(self, process):
        """Waits until a server's log gives its URL, and returns the process with that URL in `process.url`."""

        def announced_url():
            assert process.poll() is None, process.log.read_text()
            return re.search(r"(?:ready at|listening on) (http://[\d.:]+)", process.log.read_text())

        process.url = eventually(announced_url, 120)[1]
        return process

    def stop_all(self):
        for process in self.started:
            process.terminate()
        for process in self.started:
            if process.stdin:
                process.stdin.close()
            process.wait(60)
