"""Finds the machine's own Postgres and NATS, and installs them from its package manager."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from runscore_cli.failure import CommandError

POSTGRES = "postgres"
NATS = "nats-server"

_OLDEST_POSTGRES = 15
_VERSIONED_FOLDERS = (
    "usr/lib/postgresql/*",
    "usr/pgsql-*",
    "opt/homebrew/opt/postgresql*",
    "usr/local/opt/postgresql*",
)
_PACKAGES = {
    "apt-get": {POSTGRES: "postgresql", NATS: "nats-server"},
    "brew": {POSTGRES: "postgresql@17", NATS: "nats-server"},
}


def postgres_folder_by_version() -> dict[int, Path]:
    """Returns the folder of programs of each supported major version that is installed."""
    folders = [Path(found).resolve().parent] if (found := shutil.which(POSTGRES)) else []
    if shutil.which("pg_config"):
        folders.append(Path(_command_output("pg_config", "--bindir")))
    folders += [folder for pattern in _VERSIONED_FOLDERS for folder in Path("/").glob(f"{pattern}/bin")]
    versions = {
        _postgres_major_version(folder): folder
        for folder in reversed(dict.fromkeys(folders))
        if (folder / POSTGRES).exists() and (folder / "initdb").exists()
    }
    return {major: folder for major, folder in versions.items() if major >= _OLDEST_POSTGRES}


def _postgres_major_version(folder: Path) -> int:
    number = re.search(r"\d+", _command_output(str(folder / POSTGRES), "--version"))
    return int(number[0]) if number else 0


def _command_output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def nats_program() -> str | None:
    # Debian puts the program in sbin, which is not on an ordinary user's PATH.
    return shutil.which(NATS) or shutil.which(NATS, path="/usr/sbin:/usr/local/sbin")


def _missing_programs(programs: Sequence[str]) -> list[str]:
    finders = {POSTGRES: postgres_folder_by_version, NATS: nats_program}
    return [name for name in programs if not finders[name]()]


def ensure_installed(programs: Sequence[str], *, install: bool) -> None:
    missing = _missing_programs(programs)
    if not missing:
        return
    names = " and ".join(f"PostgreSQL {_OLDEST_POSTGRES}+" if name == POSTGRES else name for name in missing)
    elsewhere = "or set DATABASE_URL and NATS_URL to servers that run elsewhere"
    commands = _install_commands(missing)
    if not commands:
        raise CommandError(f"{names} not found; install with your package manager, {elsewhere}")
    shown = " && ".join(map(shlex.join, commands))
    if not (install or (sys.stdin.isatty() and typer.confirm(f"{names} not found. Run `{shown}`?"))):
        raise CommandError(f"{names} not found; run `{shown}`, or pass --install, {elsewhere}")
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for command in commands:
        if not shutil.which(command[0]) or subprocess.run(command, env=environment, check=False).returncode:
            raise CommandError(f"{names} could not be installed; run `{shown}` yourself, {elsewhere}")
    if _missing_programs(programs):
        fix = f"install from the maker, {elsewhere}"
        raise CommandError(f"this system's packages do not provide {names}; {fix}")


def _install_commands(programs: Sequence[str]) -> list[list[str]]:
    manager = next((name for name in _PACKAGES if shutil.which(name)), None)
    if manager is None:
        return []
    packages = [_PACKAGES[manager][name] for name in programs]
    if manager == "brew":
        return [["brew", "install", *packages]]
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    return [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", *packages]]
