"""Runs the client commands in the test's own process, which saves starting Python for each."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

from runscore_cli.main import main
from tests.support.running import Commands

# These commands handle signals, run an event loop or import the user's code, so each needs a process of its own.
_COMMANDS_THAT_NEED_A_PROCESS = {"demo", "doctor", "judge", "migrate", "serve", "try", "up"}


class InProcessCommands(Commands):
    """`run` calls a client command in this process. `run_as_process` is for a test of the process itself."""

    run_as_process = Commands.run

    def run(self, *arguments, stdin="", cwd=None, **settings):
        if arguments and arguments[0] in _COMMANDS_THAT_NEED_A_PROCESS:
            return self.run_as_process(*arguments, stdin=stdin, cwd=cwd, **settings)
        return _call_main(list(map(str, arguments)), stdin, cwd, self.environment(settings))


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
