"""The release's processes, and the mock servers that they call."""

import subprocess
from pathlib import Path

import runscore_cli
from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from tests.support import running
from tests.support.api import ADMIN_KEY, SECRET_KEY, Api
from tests.support.evaluator import Answer, FakeEvaluator, done, pending
from tests.support.mail import Mailbox
from tests.support.servers import sql
from tests.upgrade.frozen import FixedPortServer

# This is below the ports of the private servers and those that the system hands out, so no other test takes it.
FIXED_PORT = 11874
FIXED_URL = f"http://127.0.0.1:{FIXED_PORT}"
# Every retry, poll and lease must outlast the freeze. The tests move their clock past these waits.
WAIT_SECS = 300


def accepted(response):
    assert response.is_success, response.text
    return response.json()


def stop(process):
    process.terminate()
    process.wait(60)


def running_commit():
    """Returns the commit of the Runscore that this Python runs, which must have no uncommitted change."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=Path(runscore_cli.__file__).parent, text=True)

    changes = git("--no-optional-locks", "status", "--porcelain", ":/cli", ":/libs", ":/services")
    assert not changes, f"the code differs from its commit:\n{changes}"
    return git("rev-parse", "HEAD").strip()


class Release:
    """Ingest and query start at once. The scheduler and the dispatcher start with `serve`.

    The environment's evaluator answers from `replies`, by session. The stored evaluators, the judge's provider and
    the webhooks share `fixed_server`, which answers from `replies_by_name`, by the first word of the path.
    """

    def __init__(self, folder, cleanup):
        self.database_url = cleanup.enter_context(PrivatePostgres(folder)).url
        self.nats_url = cleanup.enter_context(PrivateNats(folder)).url
        self.mailbox = cleanup.enter_context(Mailbox())
        self.settings = {
            "database_url": self.database_url,
            "nats_url": self.nats_url,
            "admin_key": ADMIN_KEY,
            "secret_key": SECRET_KEY,
            "evaluator_poll_idle_secs": 0.1,
            "otlp_join_secs": 0,
            **self.mailbox.settings,
        }
        self.replies, self.replies_by_name = {}, {"alerts": Answer(status=503)}
        self.evaluator = cleanup.enter_context(FakeEvaluator())
        self.evaluator.on_post, self.evaluator.on_poll = self._reply_by_session, pending()
        self.fixed_server = cleanup.enter_context(FixedPortServer(FIXED_PORT))
        self.fixed_server.on_post, self.fixed_server.on_poll = self._reply_by_name, pending()

        self.commands = running.Commands(folder)
        cleanup.callback(self.commands.stop_all)
        self.commands.run("migrate", **self.settings).check_returncode()
        self.ingest_process, query_process = self.commands.serve("ingest", "query", **self.settings)
        self.ingest = cleanup.enter_context(Api(self.ingest_process.url))
        self.query = cleanup.enter_context(Api(query_process.url))

    def _reply_by_session(self, call):
        reply = self.replies.get(call.json["session_id"], done(quality=0.5))
        return reply(call) if callable(reply) else reply

    def _reply_by_name(self, call):
        reply = self.replies_by_name[call.path.split("/")[1]]
        return reply(call) if callable(reply) else reply

    def serve(self, name, **settings):
        settings = {**self.settings, "evaluator_endpoint": self.evaluator.url, **settings}
        return self.commands.serve(name, **settings)[0]

    def value(self, statement):
        return sql(self.database_url, statement)[0][0]

    def count(self, rows):
        return self.value(f"SELECT count(*) FROM {rows}")


def start_backfill(query, **filters):
    """Returns the new backfill's path."""
    return f"/v1/backfills/{accepted(query.post('/v1/backfills', json=filters))['id']}"


def add_evaluator(query, name, token, **settings):
    """Adds an evaluator on the fixed server, under a path of its name."""
    request = {"name": name, "url": f"{FIXED_URL}/{name}", "token": token, **settings}
    accepted(query.post("/v1/evaluators", json=request))
