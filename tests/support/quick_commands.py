"""Runs commands without the time that it takes to start Python and import Runscore."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from runscore_cli.main import main
from tests.support.forking import ForkedCommand
from tests.support.running import Commands

# These commands handle signals, run an event loop or import the user's code, so each needs a process of its own.
_FORKED = {"demo", "doctor", "judge", "migrate", "serve", "try", "up"}


class QuickCommands(Commands):
    """`run` calls a client command in this process. `run_as_process` is for a test of the process itself."""

    run_as_process = Commands.run

    def run(self, *arguments, stdin="", cwd=None, **settings):
        words = list(map(str, arguments))
        is_forked = bool(words) and words[0] in _FORKED
        if _needs_a_new_interpreter(settings) or (is_forked and stdin):
            return self.run_as_process(*words, stdin=stdin, cwd=cwd, **settings)
        if is_forked:
            return self._run_forked(words, settings, cwd)
        return _call_main(words, stdin, cwd, self.environment(settings))

    def spawn(self, *arguments, **settings):
        words = list(map(str, arguments))
        if words[0] not in _FORKED or _needs_a_new_interpreter(settings):
            return super().spawn(*words, **settings)
        log = self.home / f"command-{len(self.started)}.log"
        process = ForkedCommand(words, self.environment(settings), log, log)
        process.log = log
        self.started.append(process)
        return process

    def _run_forked(self, words, settings, cwd):
        with tempfile.TemporaryDirectory() as folder:
            stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
            process = ForkedCommand(words, self.environment(settings), stdout, stderr, cwd)
            try:
                return subprocess.CompletedProcess(
                    words, process.wait(200), stdout.read_text(), stderr.read_text()
                )
            finally:
                process.kill()


def _needs_a_new_interpreter(settings):
    """Python reads its own variables, such as PYTHONPATH, only as it starts."""
    return any(name.upper().startswith("PYTHON") for name in settings)


def _call_main(arguments, stdin, cwd, variables):
    """Gives `main` what a new process would have, and returns what `subprocess.run` would."""
    with ExitStack() as cleanup:
        # Real files, because commands ask their streams for descriptors and for bytes.
        streams = {
            name: cleanup.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            for name in ("stdin", "stdout", "stderr")
        }
        streams["stderr"].reconfigure(errors="backslashreplace")
        streams["stdin"].write(stdin)
        streams["stdin"].seek(0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["runscore", *arguments])
            for name, stream in streams.items():
                patch.setattr(sys, name, stream)
            for name, value in variables.items():
                patch.setenv(name, value)
            if cwd:
                patch.chdir(cwd)
            try:
                main()
                code = 0
            except SystemExit as stop:
                code = stop.code or 0
        streams["stdout"].seek(0)
        streams["stderr"].seek(0)
        return subprocess.CompletedProcess(
            arguments, code, streams["stdout"].read(), streams["stderr"].read()
        )
