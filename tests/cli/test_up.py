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
from runscore_cli.local.stack import StackOptions, running_local_stack
from tests.support import running
from tests.support.api import ADMIN_KEY, Api, event, eventually, lines
from tests.support.servers import sql


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def private_servers(up):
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


def start_in_process(data_dir, port):
    """Starts and stops what `up` does, without the seconds that a new process takes to import the server."""
    with running.on_a_thread(
        running_local_stack(StackOptions("up", "127.0.0.1", port, data_dir, install=False))
    ):
        pass


def admin(process, data_dir):
    return Api(process.url, (data_dir / "admin.key").read_text().strip())


def assert_clients_find_it_and_a_signal_stops_it_all(process, stop, commands, data_dir):
    link = re.search(
        r"Sign in: +(\S+)", eventually(lambda: "Ctrl-C" in (log := process.log.read_text()) and log)
    )[1]
    with Api(process.url, None) as browser, admin(process, data_dir) as api:
        assert ("No runs yet" in browser.open_link(link).text) == (not api.sessions())
        assert commands.run("send", "-", stdin=lines(event("agent_end", 0, "found")).decode()).returncode == 0
        assert api.result("found")["status"] == "done"
    started = [*private_servers(process).values(), *psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(stop)
    assert process.wait(60) == 0
    assert all(map(is_gone, started))
    assert not re.search("Traceback|WARNING|ERROR", process.log.read_text())
    assert commands.run("send", "-").returncode == 3


def test_up_keeps_other_users_out_is_found_by_clients_and_stops_on_ctrl_c(up, commands, data_dir):
    process = up()
    ports = {
        name: int(re.search(r"-p (\d+)", " ".join(one.cmdline()))[1])
        for name, one in private_servers(process).items()
    }
    with pytest.raises(asyncpg.InvalidPasswordError):
        sql(f"postgresql://runscore:guess@127.0.0.1:{ports['postgres']}/postgres", "SELECT 1")
    with socket.create_connection(("127.0.0.1", ports["nats-server"]), 30) as connection:
        assert b'"auth_required":true' in connection.recv(4096)
    listening = [one.laddr for one in psutil.net_connections() if one.status == "LISTEN"]
    assert {address.ip for address in listening if address.port in ports.values()} == {"127.0.0.1"}

    with pytest.raises(CommandError, match="another Runscore is using"):
        start_in_process(data_dir, 0)
    with pytest.raises(CommandError, match="choose another with --port") as same_port:
        start_in_process(data_dir / "other", int(process.url.rpartition(":")[2]))
    assert same_port.value.code == 1

    assert_clients_find_it_and_a_signal_stops_it_all(process, signal.SIGINT, commands, data_dir)
    for secret in (data_dir / name for name in ("postgres.secret", "nats.secret", "admin.key")):
        assert secret.stat().st_mode & 0o077 == 0
        assert secret.read_text().strip() not in process.log.read_text()


def test_up_outlasts_the_death_of_its_servers_and_its_own_and_stops_on_sigterm(up, commands, data_dir):
    first = up()
    for server in private_servers(first).values():
        server.kill()
    with admin(first, data_dir) as api:
        run = lines(event("agent_start"), event("agent_end", 1))
        eventually(lambda: api.post("/events", content=run).status_code == 200)
        assert api.result()["status"] == "done"
        key = api.headers["authorization"]

    orphans = private_servers(first).values()
    first.kill()
    first.wait()
    assert "no Runscore is running" in commands.run("send", "-").stderr
    second = up()
    with admin(second, data_dir) as api:
        assert api.headers["authorization"] == key
        assert len(api.events()) == 2
    assert all(map(is_gone, orphans))
    assert_clients_find_it_and_a_signal_stops_it_all(second, signal.SIGTERM, commands, data_dir)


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


def test_the_demo_says_why_when_its_database_cannot_be_used(commands, settings, data_dir):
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
