"""The migration runner, on the first release's data."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import asyncpg
import pytest

from runscore_store.database import migrate as migrating
from runscore_store.database.connections import SCHEMA_REVISION
from runscore_store.database.migrate import MigrationError, migrate
from tests.support.api import event, eventually, lines
from tests.support.servers import create_database, holding, sql, with_database
from tests.upgrade.frozen import restore

# The slow step lasts for as long as the test holds this advisory lock.
STEP_LOCK = 424242
EVERYTHING = """
SELECT relname, query_to_xml(format('SELECT md5(string_agg(t::text, '''' ORDER BY t::text)) FROM %I t', relname),
                             false, false, '')::text
FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
UNION ALL SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1
"""


@pytest.fixture
def released(settings):
    settings["database_url"] = restore(create_database(settings["database_url"], f"old_{uuid.uuid4().hex}"))
    return settings["database_url"]


def while_indexing_events(url, statement):
    """The statement runs once, in the last step that changes anything."""
    sql(
        url,
        f"""CREATE FUNCTION interfere() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF current_query() LIKE 'CREATE INDEX events_errors %' THEN {statement}; END IF; END $$""",
    )
    sql(url, "CREATE EVENT TRIGGER interfering ON ddl_command_end EXECUTE FUNCTION interfere()")


def is_in_the_slow_step(url):
    return sql(
        url, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )


def test_a_long_step_has_no_time_limit_while_it_reports_progress_and_the_services_wait(
    released, start, monkeypatch
):
    while_indexing_events(
        released,
        f"""ASSERT current_setting('statement_timeout') = '0';
        WHILE NOT pg_try_advisory_xact_lock({STEP_LOCK}) LOOP PERFORM pg_sleep(0.05); END LOOP""",
    )
    sql(released, f"ALTER DATABASE {urlsplit(released).path[1:]} SET statement_timeout = '5s'")
    api = start()
    assert (
        f"schema 0001 and this release needs {SCHEMA_REVISION}; run `runscore migrate`"
        in api.get("/ready").json()["error"]
    )

    said, connect = [], asyncpg.connect

    def connect_with_no_limit(*arguments, **options):
        """The client's own time limit does not show in SQL, so it is checked on the migration's thread."""
        if threading.current_thread().name.startswith("migration"):
            assert options.get("command_timeout") is None
        return connect(*arguments, **options)

    monkeypatch.setattr(asyncpg, "connect", connect_with_no_limit)
    monkeypatch.setattr(migrating, "_STILL_AT_IT_SECS", 0.1)
    with (
        ThreadPoolExecutor(1, "migration") as pool,
        holding(released, f"SELECT pg_advisory_xact_lock({STEP_LOCK})"),
    ):
        migration = pool.submit(with_database, released, lambda database: migrate(database, said.append))
        eventually(lambda: migration.done() or is_in_the_slow_step(released))
        assert not migration.done(), migration.result()
        lines_before = len(said)
        eventually(lambda: any("still working" in line for line in said[lines_before:]))
        for response in (
            api.get("/ready"),
            api.post("/events", content=lines(event("note"))),
            api.get("/evaluations"),
        ):
            assert (response.status_code, "being migrated" in response.json()["error"]) == (503, True)
    migration.result()

    eventually(api.is_ready)
    api.add_run("after")
    assert api.result("after")["status"] == "done"


def test_a_failed_upgrade_changes_nothing_and_can_be_run_again(released, settings, commands):
    while_indexing_events(released, "RAISE disk_full USING MESSAGE = 'could not extend file'")
    before = sql(released, EVERYTHING)
    failed = commands.run("migrate", **settings)
    assert failed.returncode == 1
    last_line = failed.stderr.splitlines()[-1]
    assert all(
        words in last_line for words in ("changed nothing", "could not extend file", "Free some space")
    )
    assert sql(released, EVERYTHING) == before

    sql(released, "DROP EVENT TRIGGER interfering")
    again = commands.run("migrate", **settings)
    assert again.returncode == 0
    assert (
        f"Upgrading the database from schema 0001 to {SCHEMA_REVISION}\nStep 1 of"
        in again.stdout + again.stderr
    )
    assert sql(released, EVERYTHING) != before


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_an_upgrade_that_is_stopped_lets_go_at_once_and_changes_nothing(released, settings, commands, stop):
    while_indexing_events(released, "PERFORM pg_sleep(200)")
    before = sql(released, EVERYTHING)
    migration = commands.spawn("migrate", **settings)
    eventually(lambda: is_in_the_slow_step(released))
    getattr(migration, stop)()
    assert migration.wait(60) != 0
    sql(released, f"ALTER DATABASE {urlsplit(released).path[1:]} SET lock_timeout = '30s'")
    assert sql(released, EVERYTHING) == before


def test_it_names_whoever_holds_a_table_and_lets_others_through_meanwhile(released, monkeypatch):
    monkeypatch.setattr(migrating, "_LOCK_ATTEMPTS", 3)
    monkeypatch.setattr(migrating, "_SETTINGS", migrating._SETTINGS.replace("'3s'", "'300ms'"))
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    said = []

    async def migrate_beside_a_reader(database):
        attempt = asyncio.create_task(migrate(database, said.append))
        await asyncio.to_thread(eventually, lambda: sql(released, waiting))
        assert await asyncio.to_thread(sql, released, "SELECT FROM api_keys")
        assert not attempt.done()
        await attempt

    with holding(released, "SELECT FROM events") as pid:
        with pytest.raises(MigrationError, match=f"changed nothing, because Postgres process {pid} keeps"):
            with_database(released, migrate_beside_a_reader)
        assert f"Waiting for the tables, which Postgres process {pid} is using" in said
    with_database(released, migrate)
    assert sql(released, "SELECT version_num FROM alembic_version")[0][0] != "0001"


def test_a_write_that_forgets_its_organisation_fails(settings):
    with pytest.raises(Exception, match='null value in column "org_id"'):
        sql(settings["database_url"], "INSERT INTO sessions (session_id) VALUES ('s1')")
