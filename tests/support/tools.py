"""Runs other programs."""

import subprocess
import sys
from pathlib import Path

from tests.support.api import ROOT

UV = str(Path(sys.executable).with_name("uv"))


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(requirements, folder):
    """A virtual environment apart from Runscore's, whose pins may differ. Gives its folder of programs."""
    run(UV, "venv", "--python", sys.executable, folder, cwd=folder)
    run(UV, "pip", "install", "--python", folder, "-r", ROOT / "requirements" / requirements, cwd=folder)
    return folder / "bin"
