"""Runs other people's programs, and installs those that need a virtual environment of their own."""

import fcntl
import hashlib
import os
import ssl
import subprocess
import sys
from pathlib import Path

from tests.support.api import ROOT

UV = str(Path(sys.executable).with_name("uv"))
_KEPT_ENVIRONMENTS = Path(sys.prefix) / "test-environments"
_CERTIFICATE_FILE = "SSL_CERT_FILE"
_SAVED_CERTIFICATE_FILE = "SSL_CERT_FILE_FOR_INSTALLERS"


def load_certificates_lazily():
    """Points HTTP clients at the system's folder of certificates, which is read only when one is needed.

    Otherwise each new client parses a whole file of them, which takes as long as a short test.
    """
    if folder := ssl.get_default_verify_paths().capath:
        os.environ["SSL_CERT_DIR"] = folder
        if file := os.environ.pop(_CERTIFICATE_FILE, None):
            os.environ[_SAVED_CERTIFICATE_FILE] = file


def run(*command, **options):
    """Returns what the command printed, and fails the test if the command failed."""
    if file := os.environ.get(_SAVED_CERTIFICATE_FILE):
        options.setdefault("env", {**os.environ, _CERTIFICATE_FILE: file})
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed_programs(requirements_name):
    """Returns the `bin` folder of a virtual environment with those requirements, whose pins may differ from ours.

    The environment is kept inside Runscore's own, and is made again when its requirements change.
    """
    requirements = ROOT / "requirements" / requirements_name
    folder = _KEPT_ENVIRONMENTS / requirements.stem
    stamp = folder / "installed"
    wanted = hashlib.sha256(f"{folder} {sys.version} {requirements.read_text()}".encode()).hexdigest()
    _KEPT_ENVIRONMENTS.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            run(UV, "venv", "--clear", "--no-project", "--python", sys.executable, folder)
            run(UV, "pip", "install", "--python", folder, "-r", requirements, cwd=folder)
            stamp.write_text(wanted)
    return folder / "bin"
