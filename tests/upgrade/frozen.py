"""Opens what `freeze` wrote: a release's database of simulated runs, and that release's answers about it."""

import asyncio
import json
import re
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from tests.support.evaluator import FakeEvaluator
from tests.support.running import call_on_a_thread
from tests.upgrade.broker import first_release_streams

HERE = Path(__file__).parent
SCHEMAS = sorted(dump.parent.name for dump in HERE.glob("*/dump.sql"))
FIRST_SCHEMA = SCHEMAS[0]


def restore(url, schema=FIRST_SCHEMA):
    """Fills an empty database, leaves it at that schema, and returns its URL."""

    async def run():
        connection = await asyncpg.connect(url)
        try:
            await connection.execute((HERE / schema / "dump.sql").read_bytes().decode())
        finally:
            await connection.close()

    call_on_a_thread(asyncio.run, run())
    return url


class FrozenRelease:
    def __init__(self, schema):
        written = json.loads((HERE / schema / "answers.json").read_bytes())
        self.schema = schema
        self.frozen_at = datetime.fromisoformat(written["frozen_at"])
        self.secrets, self.keys = written["secrets"], written["secrets"]["keys"]
        self.fixed_port = urlsplit(self.secrets["webhook"]["url"]).port
        self.review = written.get("review")
        self.to_send = written["to_send"]
        self.answers = written["answers"]
        self.streams = written.get("streams") or first_release_streams(self.jobs())

    def body(self, path, key="admin"):
        return next(one["body"] for one in self.answers if (one["path"], one["key"]) == (path, key))

    def jobs(self, key="admin"):
        return self.body("/v1/evaluation-jobs?limit=500", key)["jobs"]

    def evaluation_ids(self, key="admin"):
        return {row["id"] for row in self.body("/v1/evaluations?limit=200", key)["evaluations"]}


def headers_for(question, keys):
    """Returns the headers with which a frozen answer is asked for."""
    org = {"X-Runscore-Org": question["org"]} if "org" in question else {}
    return {"Authorization": f"Bearer {keys[question['key']]}", **org}


def form_field(page, name):
    return re.search(rf'name="{name}" value="([^"]*)"', page)[1]


def session_under_review(page):
    return re.search(r'data-session="([^"]*)"', page)[1]


class FixedPortServer(FakeEvaluator):
    """Listens on a given port, because a dump's sealed secrets and waiting webhooks are tied to their URLs."""

    def __init__(self, port):
        self._port = port
        super().__init__()

    def server_bind(self):
        self.server_address = ("127.0.0.1", self._port)
        super().server_bind()
