"""Starts a command as a fork of a process that has already imported Runscore, which saves a second or two."""

import atexit
import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress

from runscore_cli.main import main

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preloaded"])


class ForkedCommand:
    """A running command with no input. It has the part of `subprocess.Popen` that tests use."""

    stdin = None

    def __init__(self, arguments, environment, stdout_path, stderr_path, cwd=None):
        for path in (stdout_path, stderr_path):
            path.write_text("")
        self._process = _forks.Process(
            target=_become_command, args=(arguments, environment, stdout_path, stderr_path, cwd)
        )
        self._process.start()
        self.args, self.pid = arguments, self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _become_command(arguments, environment, stdout_path, stderr_path, cwd):
    for descriptor, path in ((1, stdout_path), (2, stderr_path)):
        with path.open("a") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd or ".")
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["runscore", *arguments]
    try:
        main()
    finally:
        # A fork would skip the exit functions, and one of them sends the last spans.
        atexit._run_exitfuncs()
