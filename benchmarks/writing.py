"""How fast events and spans are stored."""

import statistics

import asyncpg
import uvloop

from benchmarks import mlflow, workloads
from benchmarks.rig import post_all, rates, timed
from runscore_ingest.events.parsing import parse
from tests.support.servers import migrated, sql

_COLUMNS = {"ts": "timestamptz", "fingerprint": "uuid", "size": "int", "is_error": "bool"} | dict.fromkeys(
    ("session_id", "agent_id", "event_type", "environment", "model", "tool_name", "payload"), "text"
)
_BARE_INSERT = f"""
INSERT INTO events (org_id, {", ".join(_COLUMNS).replace("size", "number")})
SELECT 1, * FROM unnest({", ".join(f"${number}::{kind}[]" for number, kind in enumerate(_COLUMNS.values(), 1))})
ON CONFLICT DO NOTHING
"""


def _bare_insert_secs(url, bodies):
    """The same rows, parsed beforehand, into the same table."""
    batches = iter(
        [
            [[getattr(one, name) for one in events] for name in _COLUMNS]
            for events in (parse(body).events for body in bodies)
        ]
    )

    async def run():
        async def send():
            for columns in batches:
                await pool.execute(_BARE_INSERT, *columns)

        async with asyncpg.create_pool(url, min_size=4, max_size=4) as pool:
            return await timed(*(send() for _ in range(4)))

    return uvloop.run(run())


def ingest(rig):
    count, bodies = 100_000, workloads.bodies(workloads.event_lines(5000, 20))
    ours, theirs = [], []
    for _ in range(3):
        with rig.database() as url:
            theirs.append(count / _bare_insert_secs(migrated(url), bodies))
        with rig.runscore() as api:
            key = {"Authorization": f"Bearer {api.new_key('events:add')['key']}"}
            ours.append(count / post_all(f"{api.url}/v1/events", bodies, 4, key))
            assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == count
    yield rates(
        "`POST /events`: 650 bytes, 500 a request, 4 senders",
        statistics.median(ours),
        statistics.median(theirs),
        "events",
        "bare `INSERT`",
    )


def otlp(rig):
    count, exports, warm_up = (
        40_000,
        list(workloads.trace_exports(2000)),
        list(workloads.trace_exports(50, seed=2)),
    )
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}

    def spans_a_second(url):
        post_all(f"{url}/v1/traces", warm_up, 2, headers)
        return count / post_all(f"{url}/v1/traces", exports, 2, headers)

    with rig.runscore() as api:
        ours = spans_a_second(api.url)
        assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == 2 * (count + 1000)
    with rig.database() as url, mlflow.serving(rig, url) as (server_url, _, _):
        theirs = spans_a_second(server_url)
        assert sql(url, "SELECT count(*) FROM spans")[0][0] == count + 1000
    yield rates("OTLP: 2,000 traces of 20 spans, 2 senders, until queryable", ours, theirs, "spans", "MLflow")
