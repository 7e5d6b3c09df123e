"""Opens what `freeze.py` wrote: a release's database of simulated runs, and that release's answers about it."""

import asyncio
import json
from datetime import datetime
from pathlib import Path

import asyncpg

from tests.support.evaluator import FakeEvaluator

HERE = Path(__file__).parent


def restore(url, schema="0001"):
    """Fills an empty database, and leaves it at that schema."""

    async def run():
        connection = await asyncpg.connect(url)
        try:
            await connection.execute((HERE / schema / "dump.sql").read_bytes().decode())
        finally:
            await connection.close()

    asyncio.run(run())
    return url


class Frozen:
    def __init__(self, schema="0001"):
        written = json.loads((HERE / schema / "answers.json").read_bytes())
        self.frozen_at = datetime.fromisoformat(written["frozen_at"])
        self.secrets = written["secrets"]
        self.to_send = written["to_send"]
        self.answers = written["answers"]

    def body(self, path):
        return next(answer["body"] for answer in self.answers if answer["path"] == path)


class WebhookReceiver(FakeEvaluator):
    """Listens on a given port: the outbox names a destination by a digest of its URL, so the URL cannot change."""

    def __init__(self, port):
        self._port = port
        super().__init__()

    def server_bind(self):
        self.server_address = ("127.0.0.1", self._port)
        super().server_bind()
