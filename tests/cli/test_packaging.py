import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.api import ROOT

UV = str(Path(sys.executable).with_name("uv"))


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
