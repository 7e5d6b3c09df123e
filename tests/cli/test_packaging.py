import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.api import ADMIN_KEY, ROOT, event, lines
from tests.support.releases import obey, passes, release
from tests.support.tools import UV, run


def build(project, folder, *targets):
    options = [word for target in targets for word in ("--target", target)]
    run(sys.executable, "-m", "hatchling", "build", *options, "--directory", folder, cwd=project)


def install(environment, *arguments):
    """Installs into a virtual environment of its own, with the pinned versions of the dependencies."""
    if not environment.exists():
        run(UV, "venv", "--python", sys.executable, environment, cwd=environment.parent)
    pins = ROOT / "requirements/runtime.txt"
    run(UV, "pip", "install", "--python", environment, "-c", pins, *arguments, cwd=environment.parent)


def files_in_wheel(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}


def files_in_packages(*patterns):
    packages = [init.parent for pattern in patterns for init in ROOT.glob(f"{pattern}/__init__.py")]
    return {
        str(path.relative_to(package.parent))
        for package in packages
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    build(ROOT, folder := tmp_path_factory.mktemp("dist"), "wheel")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_package(wheel):
    assert files_in_wheel(wheel) == files_in_packages("cli/*", "libs/*/*", "services/*/*")


def test_the_demo_runs_from_the_wheel_shows_its_worse_release_and_is_the_same_again(
    wheel, commands, tmp_path
):
    install(environment := tmp_path / "venv", wheel)
    demo = ["demo", "--exit", "--port", "0", "--data-dir", tmp_path / "my data"]
    first = subprocess.run(
        [environment / "bin/runscore", *demo],
        cwd=tmp_path,
        env=commands.environment({}),
        capture_output=True,
        text=True,
    )
    shutil.rmtree(environment)
    assert (first.returncode, first.stderr) == (0, "")
    assert "Simulated" in first.stdout
    table = [line.split() for line in first.stdout.splitlines() if re.match(r"\s*1\.\d\.\d ", line)]
    before, worse, after = ([float(cell) for cell in row[2:]] for row in table)
    assert all(worse[column] < min(before[column], after[column]) for column in range(3))
    assert "Clearly worse in 1.5.0 than in 1.4.0: factuality, helpfulness, tool_eff" in first.stdout
    assert "\n1. Runs that use the model simulated-mini went from 0% to " in first.stdout
    assert commands.run(*demo).stdout == first.stdout


def test_the_light_package_sends_reads_and_gates_without_the_servers_libraries(
    api, evaluator, commands, tmp_path
):
    build(ROOT / "libs", tmp_path, "wheel", "sdist")
    (wheel,), (sdist,) = tmp_path.glob("runscore_sdk-*.whl"), tmp_path.glob("runscore_sdk-*.tar.gz")
    assert files_in_wheel(wheel) == files_in_packages("cli/*", "libs/contracts/*", "libs/sdk/*")
    install(environment := tmp_path / "venv", wheel)
    installed = run(UV, "pip", "freeze", "--python", environment, cwd=tmp_path)
    assert not any(name in installed for name in ("fastapi", "asyncpg", "faststream", "protobuf"))

    def light(program, *arguments, stdin="", url=api.url):
        variables = commands.environment({"runscore_url": url, "runscore_key": ADMIN_KEY})
        command = [environment / "bin" / program, *arguments]
        return subprocess.run(
            command, input=stdin, cwd=tmp_path, env=variables, capture_output=True, text=True
        )

    agent = f"""
import importlib, runscore
from runscore_cli.main import COMMANDS
for module in COMMANDS:
    importlib.import_module("runscore_cli." + module)
with runscore.Client({api.url!r}, {ADMIN_KEY!r}) as client, client.session("bot", "s1"):
    pass
print(runscore.Api().session("s1").event_count)
"""
    assert light("python", "-c", agent).stdout == "2\n"
    assert api.result()["event_count"] == 2
    assert light("runscore", "send", "-", stdin=lines(event("note", 0, "s2")).decode()).returncode == 0
    assert "s2" in light("runscore", "sessions").stdout
    unanswered = light("runscore", "doctor", "--json", url="http://127.0.0.1:1")
    assert (unanswered.returncode, len(json.loads(unanswered.stdout)["findings"])) == (3, 1)
    refused = light("runscore", "up")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert "install `runscore` in place of `runscore-sdk`" in refused.stderr

    obey(evaluator)
    release(api, "good", passes(25))
    release(api, "bad", passes(25, 0))
    gate = "compare", "--fail-on-regression", "--markdown"
    worse = light("runscore", *gate, "--baseline", "good", "--candidate", "bad")
    assert (worse.returncode, worse.stdout.splitlines()[0]) == (1, "### Worse: bad against good")
    install(environment, "--reinstall-package", "runscore-sdk", f"{sdist}[evaluator]")
    assert light("runscore", *gate, "--baseline", "bad", "--candidate", "good").returncode == 0
    assert light("python", "-c", "import uvicorn, runscore.reference_evaluator").returncode == 0
