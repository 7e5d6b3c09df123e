"""MLflow's server as a baseline, from a throw-away environment, on loopback and with its telemetry off."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from benchmarks.rig import process
from runscore_cli.local.server import free_port
from tests.support.api import eventually
from tests.support.tools import UV, run

PACKAGES = ("mlflow==3.19.0", "psycopg2-binary")
_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


@contextmanager
def serving(rig, database_url):
    """Gives its URL, its process, and the seconds until it answered."""
    folder = rig.folder / "mlflow"
    if not (folder / "bin/mlflow").exists():
        run(UV, "venv", "--clear", "--python", sys.executable, folder)
        run(UV, "pip", "install", "--compile-bytecode", "--python", folder, *PACKAGES, cwd=folder)
    port, started = free_port(), time.perf_counter()
    store = database_url.replace("postgresql://", "postgresql+psycopg2://")
    command = [
        folder / "bin/mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--workers",
        2,
        "--backend-store-uri",
        store,
    ]
    environment = {"PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}", "HOME": str(folder), **_QUIET}

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, verify=False).is_success
        return False

    with (
        (folder / "server.log").open("w") as log,
        process(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        try:
            eventually(answers, 180)
            yield f"http://127.0.0.1:{port}", server, time.perf_counter() - started
        finally:
            for child in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
