"""How fast events and spans are stored."""

import random
import statistics

import asyncpg
import uvloop

from benchmarks import mlflow, workloads
from benchmarks.rig import (
    WARM_UP_SESSIONS,
    command_secs_and_mib,
    median_of,
    median_of_three,
    post_all,
    rates,
    timed,
    warm_up,
)
from runscore_ingest.events.parsing import parse_body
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
            for events in (parse_body(body).events for body in bodies)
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
    # Long enough that opening connections and the first gathering of statistics do not set the rate.
    count, bodies = 400_000, workloads.bodies(workloads.event_lines(20_000, 20))

    def measure():
        with rig.database() as url:
            theirs = count / _bare_insert_secs(migrated(url), bodies)
        with rig.runscore() as api:
            warm_up(api)
            key = {"Authorization": f"Bearer {api.new_key('events:add')['key']}"}
            ours = count / post_all(f"{api.url}/v1/events", bodies, 4, key)
            assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == count + 20 * WARM_UP_SESSIONS
        return ours, theirs

    yield median_of_three(
        "`POST /events`: 650 bytes, 500 a request, 4 senders", measure, "events", "bare `INSERT`"
    )


def single_events(rig):
    lines = list(workloads.event_lines(200, 20))
    random.Random(1).shuffle(lines)
    found = []
    for _ in range(3):
        with rig.runscore() as api:
            found.append(len(lines) / post_all(f"{api.url}/v1/events", lines, 32))
            assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == len(lines)
    spread = f"{min(found):,.0f} to {max(found):,.0f}"
    yield (
        "`POST /events`: one a request, 32 senders",
        f"{statistics.median(found):,.0f} events/s ({spread})",
        "",
        "",
    )


def send(rig):
    lines = list(workloads.event_lines(10_000, 20))
    with rig.runscore() as api:
        batches = [b"\n".join(lines[at : at + 2000]) for at in range(0, len(lines), 2000)]
        direct = len(lines) / post_all(f"{api.url}/v1/events", batches, 1)
    for form, content in (("JSON Lines", b"\n".join(lines)), ("an array", b"[%s]" % b",".join(lines))):
        (path := rig.folder / "events.json").write_bytes(content)
        with rig.runscore() as api:
            seconds, mib = command_secs_and_mib(rig, api, "send", path)
        path.unlink()
        work = f"`runscore send` of {len(content) / 2**20:.0f} MiB as {form}, in {mib:.0f} MiB of memory"
        yield rates(work, len(lines) / seconds, direct, "events", "posting large batches in turn")


def otlp(rig):
    count, exports, first_ones = (
        40_000,
        list(workloads.trace_exports(2000)),
        list(workloads.trace_exports(50, seed=2)),
    )
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}

    def spans_a_second(*urls):
        """Each of the two senders keeps to one server."""
        targets = [f"{url}/v1/traces" for url in urls]
        post_all(targets, first_ones, 2, headers)
        return count / post_all(targets, exports, 2, headers)

    def ours(**how):
        with rig.runscore(**how) as api:
            rate = spans_a_second(*api.ingest_urls)
            assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == 2 * (count + 1000)
            return rate

    def theirs():
        with rig.database() as url, mlflow.serving(rig, url) as (server_url, _, _):
            rate = spans_a_second(server_url)
            assert sql(url, "SELECT count(*) FROM spans")[0][0] == count + 1000
            return rate

    runs = [(ours(), ours(services=("ingest", "ingest", "scheduler")), theirs()) for _ in range(3)]
    for place, work in enumerate(
        ("OTLP: 2,000 traces of 20 spans, 2 senders, until queryable", "The same, with two ingest processes")
    ):
        yield median_of([(run[place], run[-1]) for run in runs], work, "spans", "MLflow")
