"""The private Postgres."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from runscore_cli.failure import CommandError
from runscore_cli.local.programs import POSTGRES, postgres_folder_by_version
from runscore_cli.local.server import PrivateServer
from runscore_cli.private_files import write_private
from runscore_contracts.limits import MIB

# The cache is an eighth of the memory, up to what holds a million evaluations. Only what is used is taken.
_CACHE_MIB = min(max(psutil.virtual_memory().total // 8 // MIB, 128), 1024)
_OPTIONS = (
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    # The detail of a failed statement can quote a row, and so a transcript.
    "log_error_verbosity=terse",
    "log_checkpoints=off",
    # These settings suit a solid-state disk, and keep a burst of events from forcing a checkpoint.
    "random_page_cost=1.1",
    f"shared_buffers={_CACHE_MIB}MB",
    "work_mem=32MB",
    "max_wal_size=4GB",
)


class PrivatePostgres(PrivateServer):
    name = program = POSTGRES
    options: tuple[str, ...] = _OPTIONS

    @property
    def url(self) -> str:
        return f"postgresql://runscore:{self.secret}@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def _launch_process(self) -> subprocess.Popen[bytes]:
        programs = self._programs_folder()
        if not (self.folder / "data").exists():
            self._create_cluster(programs)
        settings = [part for option in self.options for part in ("-c", option)]
        with self._as_postgres_account() as (folder, options):
            command = [f"{programs}/postgres", "-p", str(self.port), "-D", f"{folder}/data", *settings]
            return self._spawn_with_log(command, **options)

    def _is_ready(self) -> bool:
        assert self.process
        with suppress(FileNotFoundError, IndexError):
            lines = (self.folder / "data" / "postmaster.pid").read_text().splitlines()
            return lines[0] == str(self.process.pid) and lines[7].strip() == "ready"
        return False

    def _programs_folder(self) -> Path:
        installed = postgres_folder_by_version()
        version_file = self.folder / "data" / "PG_VERSION"
        major = int(version_file.read_text()) if version_file.exists() else max(installed)
        if major not in installed:
            fix = "install that version to open it"
            raise CommandError(f"{self.folder} was written by PostgreSQL {major}; {fix}")
        return installed[major]

    def _create_cluster(self, programs: Path) -> None:
        """The cluster is made under another name first, so that an interrupted first start leaves nothing half made."""
        draft, password = self.folder / f"draft-{self.port}", self.folder / "password"
        for abandoned in self.folder.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        write_private(password, self.secret)
        with self._as_postgres_account(password) as (folder, options):
            command = [f"{programs}/initdb", "-D", f"{folder}/{draft.name}", f"--pwfile={folder}/password"]
            flags = ["--username=runscore", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            failed = self._spawn_with_log(command + flags, **options).wait()
        password.unlink()
        if failed:
            raise self._error_with_log_tail("could not be created")
        draft.rename(self.folder / "data")

    @contextmanager
    def _as_postgres_account(self, *files: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        """Postgres refuses root. This yields the folder's path as its account sees it, and `Popen`'s options."""
        # Without a valid locale in its environment, Postgres on macOS stops as it starts.
        environment = {**os.environ, "LC_ALL": "C"}
        if os.geteuid() != 0:
            yield str(self.folder), {"env": environment}
            return
        account = _unprivileged_account()
        # A folder that was restored from a copy is root's throughout.
        restored = self.folder.rglob("*") if self.folder.stat().st_uid != account.pw_uid else ()
        for path in (*restored, *files, self.folder):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
        # Handed over as an open descriptor, the folder works under any parent, and none has to be opened up.
        descriptor = os.open(self.folder, os.O_RDONLY)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        try:
            yield f"/proc/self/fd/{descriptor}", {"env": environment, "pass_fds": [descriptor], **identity}
        finally:
            os.close(descriptor)


def _unprivileged_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
