"""The statements that run all the time must cost as much as there is to do, however large the tables are."""

import json

import pytest

from runscore_store.records import planning
from tests.support.api import event, eventually
from tests.support.servers import sql, with_database

SESSIONS = 20_000


def nodes(plan):
    yield plan
    for child in plan.get("Plans", ()):
        yield from nodes(child)


def test_the_sweep_reads_through_its_two_indexes_only_the_sessions_that_are_due(settings):
    url = settings["database_url"]
    sql(url, "UPDATE evaluators SET endpoint = 'x', inactivity_timeout_secs = 7200")
    sql(url, "INSERT INTO sessions (org_id, session_id) SELECT 1, n FROM generate_series(1, $1) n", SESSIONS)
    # Half are scored. Half have been quiet for an hour, which is too short for inactivity; 3 of those are incomplete.
    sql(
        url,
        """INSERT INTO coverage
           SELECT 1, n, 'default', n % 2, 1, true, n IN (2, 4, 6),
                  now() - CASE n WHEN 8 THEN interval '3h' ELSE '1h' END, now()
           FROM generate_series(1, $1) n""",
        SESSIONS,
    )
    sql(url, "ANALYZE")

    async def explain(database):
        async with database.connection() as connection:
            return await connection.fetchval(f"EXPLAIN (ANALYZE, FORMAT JSON) {planning.IDLE}", 500, 60)

    scans = [
        node
        for node in nodes(json.loads(with_database(url, explain))[0]["Plan"])
        if node.get("Relation Name") == "coverage" or node.get("Index Name", "").startswith("coverage")
    ]
    assert {node["Index Name"] for node in scans if "Index Name" in node} == {
        "coverage_incomplete",
        "coverage_due_when_idle",
    }
    assert max(node["Actual Rows"] + node.get("Rows Removed by Filter", 0) for node in scans) <= 4
    found = with_database(url, lambda database: planning.idle_session_ids(database, 60, 500))
    assert sorted(found[1]) == ["2", "4", "6", "8"]


@pytest.mark.parametrize("statistics", ["none", "of ten sessions"])
@pytest.mark.slow
def test_a_burst_reads_a_few_rows_for_each_session_before_postgres_knows_the_tables(
    start, settings, statistics
):
    url, count = settings["database_url"], 1500
    tables = "sessions", "events", "evaluations", "jobs", "coverage", "session_changes"
    for table in tables:
        sql(url, f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    api = start(evaluator_poll_idle_secs=3600)
    for number in range(10):
        api.add_run(f"early-{number}")
        api.result(f"early-{number}")
    if statistics != "none":
        sql(url, "ANALYZE")
    for first in range(0, count, 25):
        names = [f"s{number}" for number in range(first, first + 25)]
        api.add(*(event("agent_start", 0, name) for name in names))
        api.add(*(event("agent_end", 1, name) for name in names))
    eventually(lambda: sql(url, "SELECT last_value FROM evaluations_position_seq")[0][0] == count + 10)
    api.stop()
    eventually(
        lambda: (
            sql(url, "SELECT sum(n_tup_ins) FROM pg_stat_user_tables WHERE relname = 'jobs'")[0][0] > count
        )
    )

    rows = sql(
        url,
        """SELECT relname, seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
           FROM pg_stat_user_tables t WHERE relname = ANY($1)""",
        tables,
    )
    read_for_each = {table: round(read / count) for table, read in rows}
    assert len(read_for_each) == len(tables)
    assert max(read_for_each.values()) < 30, read_for_each


def test_postgres_learns_of_an_import_without_waiting_for_autovacuum(start, settings):
    api = start("ingest", "scheduler")
    api.add(*(event("note", 0, str(number)) for number in range(1200)))
    gathered = "SELECT FROM pg_stat_user_tables WHERE relname = 'sessions' AND analyze_count > 0"
    eventually(lambda: sql(settings["database_url"], gathered))
