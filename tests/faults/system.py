"""The processes under test. Like an orchestrator, this starts again only what a fault has killed.

Each fault returns whether it was seen to take effect.
"""

import shutil
import signal
import time
from contextlib import ExitStack, suppress

import psutil

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_cli.local.programs import nats_program
from runscore_cli.local.server import free_port
from tests.support.api import ADMIN_KEY, SECRET_KEY, Api, eventually
from tests.support.quick_commands import QuickCommands
from tests.support.servers import sql

REPLICAS = {"ingest": 2, "scheduler": 2, "dispatcher": 3, "query": 1}
TIMEOUT_SECS = 5


class ClusterNode(PrivateNats):
    def __init__(self, folder, route_port, route_ports):
        folder.mkdir()
        super().__init__(folder)
        self.secret = "cluster-secret"
        routes = ",".join(f"nats://127.0.0.1:{port}" for port in route_ports)
        cluster = [
            "--cluster_name",
            "faults",
            "--cluster",
            f"nats://127.0.0.1:{route_port}",
            "--routes",
            routes,
        ]
        self.flags = ["-n", folder.name, "--auth", self.secret, "-js", "-sd", str(self.folder), *cluster]

    def _launch_process(self):
        return self._spawn_with_log([nats_program(), "-p", str(self.port), "-a", "127.0.0.1", *self.flags])


def kill_with_children(process):
    """Returns False if the process had already ended in some other way."""
    for one in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    return process.wait() == -signal.SIGKILL


def stored_streams(nodes):
    return [folder for node in nodes for folder in node.folder.glob("jetstream/*/streams/*")]


class System(ExitStack):
    def __init__(self, folder, evaluator_url, timeout_secs=TIMEOUT_SECS):
        super().__init__()
        self.folder = folder
        self.commands = QuickCommands(folder)
        self.settings = {
            "admin_key": ADMIN_KEY,
            "secret_key": SECRET_KEY,
            "evaluator_endpoint": evaluator_url,
            "evaluator_max_attempts": 1000,
            "evaluator_request_timeout_ms": timeout_secs * 1000,
        }

    def wait_until_ready(self, ports):
        for port in ports:
            with Api(f"http://127.0.0.1:{port}") as api:
                eventually(api.is_ready, 120)


class Separate(System):
    """Replicas of each service, on Postgres and one NATS server or a cluster of three."""

    def launch(self, nodes):
        self.postgres = self.enter_context(PrivatePostgres(self.folder))
        routes = [free_port() for _ in range(nodes)]
        servers = [ClusterNode(self.folder / f"node{n}", port, routes) for n, port in enumerate(routes)]
        self.nats = list(map(self.enter_context, servers if nodes > 1 else [PrivateNats(self.folder)]))
        self.callback(self.commands.stop_all)
        self.database_url = self.postgres.url
        nats = {"nats_url": ",".join(node.url for node in self.nats), "nats_replicas": nodes}
        self.settings |= {"database_url": self.database_url, **nats}
        self.ports = {name: [free_port() for _ in range(count)] for name, count in REPLICAS.items()}
        self.ingest_ports, self.query_port = self.ports["ingest"], self.ports["query"][0]
        # The services come first, to show that the order does not matter.
        self.processes = {
            port: self._serve(name, port) for name, ports in self.ports.items() for port in ports
        }
        eventually(lambda: self.commands.run("migrate", **self.settings).returncode == 0, 120)
        self.wait_until_ready(self.processes)
        return self

    def _serve(self, name, port):
        return self.commands.spawn("serve", name, "--port", port, **self.settings)

    def kill_service(self, name, chance):
        killed = []
        for port in self.ports[name] if chance.random() < 0.5 else [chance.choice(self.ports[name])]:
            killed.append(kill_with_children(self.processes[port]))
            self.processes[port] = self._serve(name, port)
        return set(killed) == {True}

    def freeze_dispatcher(self, evaluator):
        """Freezes the one that is in the middle of a call, until another has taken the job over."""
        self.wait_until_ready(self.ports["dispatcher"])
        dispatchers = [psutil.Process(self.processes[port].pid) for port in self.ports["dispatcher"]]
        with evaluator.holding_one_call() as held:
            (frozen,) = (
                one
                for one in dispatchers
                if held.caller_port in {link.laddr.port for link in one.net_connections()}
            )
            frozen.suspend()
            try:
                eventually(lambda: frozen.status() == psutil.STATUS_STOPPED)
                held.release()
                eventually(held.is_repeated, 120)
                return frozen.status() == psutil.STATUS_STOPPED
            finally:
                frozen.resume()

    def kill_nats(self, chance, *, wipe=False):
        # Soon after a wipe there is nothing to lose, or to keep.
        eventually(lambda: stored_streams(self.nats), 120)
        killed = [kill_with_children(node.process) for node in self.nats]
        marks = [folder / "from-before" for folder in stored_streams(self.nats)]
        for mark in marks:
            mark.touch()
        if wipe:
            for node in self.nats:
                shutil.rmtree(node.folder / "jetstream")
        time.sleep(chance.uniform(0.5, 2))
        for node in self.nats:
            node.start()
        return all(killed) and any(mark.exists() for mark in marks) != wipe

    def lose_node(self, chance, progress):
        """Stays away until the others have shown that they go on without it."""
        node = chance.choice(self.nats)
        killed = kill_with_children(node.process)
        progress()
        node.start()
        return killed

    def kill_postgres(self, chance):
        killed = kill_with_children(self.postgres.process)
        time.sleep(chance.uniform(0.5, 2))
        self.postgres.start()
        return killed

    def repeat_every_message(self):
        """Keeps every job overdue until a sweep has come by and published some of them again."""
        reminders = {}

        def one_was_reminded():
            jobs = sql(
                self.database_url,
                "UPDATE jobs SET overdue_at = now() WHERE id IN (SELECT id FROM jobs FOR UPDATE SKIP LOCKED)"
                " RETURNING id, reminders",
            )
            return [job for job, count in jobs if count > reminders.setdefault(job, count)]

        return bool(eventually(one_was_reminded))

    def crashed(self):
        return [
            process.log.read_text()[-2000:]
            for process in self.processes.values()
            if process.poll() is not None
        ]


class Up(System):
    def launch(self, nodes):
        self.callback(self.commands.stop_all)
        self.query_port = free_port()
        self.ingest_ports = [self.query_port]
        self._start()
        return self

    def _start(self):
        self.process = self.commands.spawn(
            "up", "--data-dir", self.folder / "up", "--port", self.query_port, **self.settings
        )
        self.commands.announced(self.process)

    def kill(self):
        self.process.kill()
        killed = self.process.wait() == -signal.SIGKILL
        self._start()
        return killed

    def crashed(self):
        return [] if self.process.poll() is None else [self.process.log.read_text()[-2000:]]
