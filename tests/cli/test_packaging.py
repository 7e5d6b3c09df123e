import shutil
import sys
import zipfile

import pytest

from tests.support.api import ADMIN_KEY, ROOT
from tests.support.tools import UV, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_package(wheel):
    packages = [
        init.parent
        for pattern in ("cli/*", "libs/*/*", "services/*/*")
        for init in ROOT.glob(f"{pattern}/__init__.py")
    ]
    files = {
        str(path.relative_to(package.parent))
        for package in packages
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == files


def test_the_demo_runs_from_the_wheel_with_only_its_declared_dependencies(wheel, commands, tmp_path):
    environment = tmp_path / "venv"
    run(UV, "venv", "--python", sys.executable, environment, cwd=tmp_path)
    run(
        UV,
        "pip",
        "install",
        "--python",
        environment,
        "-c",
        ROOT / "requirements/runtime.txt",
        wheel,
        cwd=tmp_path,
    )
    demo = [environment / "bin/runscore", "demo", "--exit", "--port", 0, "--data-dir", tmp_path / "data"]
    assert "helpfulness" in run(*demo, cwd=tmp_path, env=commands.environment({}))
    shutil.rmtree(environment)


def test_the_light_sdk_works_without_the_servers_libraries(start, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    run(*build, cwd=ROOT / "libs")
    (wheel,) = tmp_path.glob("runscore_sdk-*.whl")
    python = tmp_path / "venv/bin/python"
    install = [UV, "pip", "install", "--python", python, "-c", ROOT / "requirements/runtime.txt"]
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv", cwd=tmp_path)
    run(*install, wheel, cwd=tmp_path)
    installed = run(UV, "pip", "freeze", "--python", python, cwd=tmp_path)
    assert not any(name in installed for name in ("fastapi", "asyncpg", "faststream"))

    api = start()
    agent = f"import runscore\nwith runscore.Client({api.url!r}, {ADMIN_KEY!r}).session('bot', 's1'): pass"
    run(python, "-c", agent, cwd=tmp_path)
    assert api.result()["event_count"] == 2
    run(*install, f"{wheel}[evaluator]", cwd=tmp_path)
    run(python, "-c", "import uvicorn, runscore.reference_evaluator", cwd=tmp_path)
