import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

import asyncpg
import psutil
import pytest

from runscore_cli.failure import CommandError
from runscore_cli.local import programs
from runscore_cli.local.postgres import PrivatePostgres
from tests.support.api import ADMIN_KEY, Api, event, eventually, lines
from tests.support.servers import sql


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def servers_of(up):
    servers = {child.name(): child for child in psutil.Process(up.pid).children()}
    assert servers.keys() == {"postgres", "nats-server"}
    return servers


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "my data"


@pytest.fixture
def up(commands, data_dir, evaluator):
    return lambda **settings: commands.start(
        "up", "--data-dir", data_dir, evaluator_endpoint=evaluator.url, **settings
    )


def admin(process, data_dir):
    return Api(process.url, (data_dir / "admin.key").read_text().strip())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_up_is_found_by_client_commands_and_stops_all_that_it_started(up, commands, data_dir, stop):
    process = up()
    link = re.search(
        r"Sign in: +(\S+)", eventually(lambda: "Ctrl-C" in (log := process.log.read_text()) and log)
    )[1]
    with Api(process.url, None) as browser:
        assert "No runs yet" in browser.open_link(link).text
    assert commands.run("send", "-", stdin=lines(event("agent_end")).decode()).returncode == 0
    with admin(process, data_dir) as api:
        assert api.result()["status"] == "done"
    started = [*servers_of(process).values(), *psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(stop)
    assert process.wait(60) == 0
    assert all(map(is_gone, started))
    assert not re.search("Traceback|WARNING|ERROR", process.log.read_text())
    assert commands.run("send", "-").returncode == 3


def test_up_starts_again_after_kill_9_with_its_data_and_its_key(up, commands, data_dir):
    first = up()
    with admin(first, data_dir) as api:
        api.add_run()
        key = api.headers["authorization"]
    orphans = servers_of(first).values()
    first.kill()
    first.wait()
    assert "no Runscore is running" in commands.run("send", "-").stderr
    with admin(up(), data_dir) as api:
        assert api.headers["authorization"] == key
        assert len(api.events()) == 2
    assert all(map(is_gone, orphans))


def test_up_starts_a_private_server_again_when_it_dies(up, data_dir):
    process = up()
    for server in servers_of(process).values():
        server.kill()
    with admin(process, data_dir) as api:
        eventually(lambda: api.post("/events", content=lines(event("agent_end"))).status_code == 200)
        assert api.result()["status"] == "done"


def test_the_private_servers_keep_other_users_out(up, commands, data_dir):
    process = up()
    ports = {
        name: int(re.search(r"-p (\d+)", " ".join(one.cmdline()))[1])
        for name, one in servers_of(process).items()
    }
    with pytest.raises(asyncpg.InvalidPasswordError):
        sql(f"postgresql://runscore:guess@127.0.0.1:{ports['postgres']}/postgres", "SELECT 1")
    with socket.create_connection(("127.0.0.1", ports["nats-server"]), 30) as connection:
        assert b'"auth_required":true' in connection.recv(4096)
    listening = [one.laddr for one in psutil.net_connections() if one.status == "LISTEN"]
    assert {address.ip for address in listening if address.port in ports.values()} == {"127.0.0.1"}
    for secret in (data_dir / name for name in ("postgres.secret", "nats.secret", "admin.key")):
        assert secret.stat().st_mode & 0o077 == 0
        assert secret.read_text().strip() not in process.log.read_text()

    same_folder = commands.run("up", "--data-dir", data_dir, "--port", 0)
    assert "another Runscore is using" in same_folder.stderr
    same_port = commands.run("up", "--data-dir", data_dir / "other", "--port", process.url.rpartition(":")[2])
    assert (same_port.returncode, "choose another with --port" in same_port.stderr) == (1, True)


def test_up_uses_the_servers_that_it_is_given(commands, settings, data_dir):
    process = commands.start("up", "--data-dir", data_dir, **settings)
    assert psutil.Process(process.pid).children() == []
    with Api(process.url, ADMIN_KEY) as api:
        api.add_run()
        assert api.result()["status"] == "done"


def test_a_missing_program_is_named_with_its_install_command(monkeypatch, tmp_path):
    (tmp_path / "apt-get").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "nats_program", lambda: None)
    sudo = "sudo " if os.geteuid() else ""
    command = f"{sudo}apt-get update && {sudo}apt-get install -y --no-install-recommends nats-server"
    for install in (False, True):
        with pytest.raises(CommandError, match=f"`{command}`"):
            programs.ensure_installed([programs.NATS], install=install)


def test_the_demo_shows_its_worse_release_and_is_the_same_a_second_time(commands, data_dir):
    first, second = (commands.run("demo", "--exit", "--port", 0, "--data-dir", data_dir) for _ in range(2))
    assert (first.returncode, first.stderr) == (0, "")
    assert "Simulated" in first.stdout
    table = [line.split() for line in first.stdout.splitlines() if re.match(r"\s*1\.\d\.\d ", line)]
    before, worse, after = ([float(cell) for cell in row[2:]] for row in table)
    assert all(worse[column] < min(before[column], after[column]) for column in range(3))
    assert "Clearly worse in 1.5.0 than in 1.4.0: factuality, helpfulness, tool_eff" in first.stdout
    assert "\n1. Runs that use the model simulated-mini went from 0% to " in first.stdout
    assert second.stdout == first.stdout


def test_the_demo_says_why_when_its_database_cannot_be_used(commands, settings, data_dir):
    commands.run("migrate", **settings)
    sql(settings["database_url"], "DROP TABLE dashboards CASCADE")
    failed = commands.run("demo", "--exit", "--port", 0, "--data-dir", data_dir, **settings)
    assert failed.returncode == 1
    assert "schema is out of date" in failed.stderr.splitlines()[-1]
    assert "Traceback" not in failed.stderr


def test_the_demo_refuses_a_database_that_holds_real_runs(commands, start, settings, data_dir):
    api = start("ingest", "query")
    api.add_run()
    refused = commands.run("demo", "--exit", "--port", 0, "--data-dir", data_dir, **settings)
    assert (refused.returncode, "holds real runs" in refused.stderr) == (1, True)
    assert len(api.events()) == 2


def test_the_private_postgres_has_a_locale_whatever_the_shell_has(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_YY.UTF-8")
    with PrivatePostgres(tmp_path) as server:
        assert sql(server.url, "SELECT 1")[0][0] == 1


def test_up_on_a_full_disk_says_so_and_not_that_postgres_should_be_started(commands, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("only root can mount a small disk")
    try:
        up = commands.start("up", "--data-dir", disk)
        with (disk / "filler").open("wb") as filler:
            # The servers may write between the measuring and the filling.
            while (free := shutil.disk_usage(disk).free) > 4096:
                with suppress(OSError):
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, free - 4096)
        said = commands.run("doctor").stdout
        assert ("is full" in said, "Free some space" in said, "Start Postgres" in said) == (True, True, False)
        (disk / "filler").unlink()
        with Api(up.url) as api:
            assert api.is_ready()
    finally:
        commands.stop_all()
        subprocess.run(["umount", "--lazy", disk], check=True)
