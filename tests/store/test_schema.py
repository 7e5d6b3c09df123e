import asyncio
import uuid

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.ext.asyncio import create_async_engine
from sqlmodel import SQLModel

from runscore_contracts.dimensions import Source, dimensions_from
from runscore_domain.errors import ConflictError, StoreUnavailableError
from runscore_store.database.connections import SCHEMA_REVISION, Database
from runscore_store.database.migrate import MigrationError, alembic_config
from runscore_store.database.scope import DEFAULT_ORG_ID, Scope
from runscore_store.records.jobs import queueing
from tests.support import servers
from tests.support.servers import sql, with_database

DEFINITIONS = """
SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'
UNION SELECT conrelid::regclass || pg_get_constraintdef(oid) FROM pg_constraint
      WHERE connamespace = 'public'::regnamespace AND conname NOT LIKE 'alembic%'
"""


@pytest.fixture
def empty_database(server_urls):
    return lambda options="": servers.create_database(server_urls[0], f"empty_{uuid.uuid4().hex}", options)


def run_sync(url, function):
    async def run(database):
        engine = create_async_engine("postgresql+asyncpg://", async_creator=lambda: database.connect(None))
        try:
            async with engine.begin() as connection:
                return await connection.run_sync(function)
        finally:
            await engine.dispose()

    return with_database(url, run)


def test_the_migrations_build_the_declared_schema(settings, empty_database):
    def differences(connection):
        # Alembic compares an index's expressions as text. Postgres's own definitions are compared below.
        options = {
            "compare_server_default": True,
            "include_object": lambda _, __, kind, *___: kind != "index",
        }
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, SQLModel.metadata)

    assert run_sync(settings["database_url"], differences) == []
    declared = empty_database()
    sql(declared, "CREATE FUNCTION runscore_now() RETURNS timestamptz RETURN now()")
    run_sync(declared, SQLModel.metadata.create_all)
    migrated = sorted(row[0] for row in sql(settings["database_url"], DEFINITIONS))
    assert len(migrated) > 50
    assert migrated == sorted(row[0] for row in sql(declared, DEFINITIONS))
    assert ScriptDirectory.from_config(alembic_config()).get_heads() == [SCHEMA_REVISION]


def test_migrate_is_safe_to_run_twice_at_once_and_again(commands, settings, empty_database, start):
    settings["database_url"] = empty_database()
    api = start("query")
    for response in (api.get("/ready"), api.get("/evaluations")):
        assert (response.status_code, "runscore migrate" in response.json()["error"]) == (503, True)
    both = [commands.spawn("migrate", **settings) for _ in range(2)]
    assert [process.wait(120) for process in both] == [0, 0], [process.log.read_text() for process in both]
    assert commands.run("migrate", **settings).returncode == 0
    assert api.is_ready()


def test_an_upgrade_gives_each_stored_evaluator_its_kind_and_says_whether_it_is_enabled(empty_database):
    url = empty_database()
    run_sync(url, lambda connection: command.upgrade(alembic_config(connection), "0011"))
    sql(url, "INSERT INTO evaluators (org_id, name, endpoint) VALUES (1, 'rules', 'http://rules')")
    sql(
        url, "INSERT INTO evaluators (org_id, name, endpoint, judge) VALUES (1, 'tone', 'http://model', '{}')"
    )
    servers.migrated(url)
    assert [tuple(row) for row in sql(url, "SELECT name, kind, enabled FROM evaluators ORDER BY name")] == [
        ("default", "http", False),
        ("rules", "http", True),
        ("tone", "judge", True),
    ]


def test_a_database_from_a_newer_release_is_named_and_left_alone(settings):
    url = settings["database_url"]
    sql(url, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreUnavailableError, match="upgrade this service"):
        with_database(url, Database.check)
    with pytest.raises(MigrationError, match="newer Runscore"):
        servers.migrated(url)


def test_a_database_that_cannot_hold_every_script_is_refused(empty_database):
    with pytest.raises(MigrationError, match="encoding is LATIN1"):
        servers.migrated(empty_database("TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"))


def test_of_many_requests_at_once_one_makes_a_job(start, settings):
    start("ingest").add_run()

    async def race(database):
        scope = Scope(DEFAULT_ORG_ID)
        requests = (
            queueing.queue_on_request(database, scope, "s1", ["default"], None, are_named=False)
            for _ in range(10)
        )
        return await asyncio.gather(*requests, return_exceptions=True)

    outcomes = with_database(settings["database_url"], race)
    assert sum(isinstance(outcome, ConflictError) for outcome in outcomes) == 9
    assert len(sql(settings["database_url"], "SELECT FROM jobs")) == 1


@pytest.mark.parametrize(
    "dimension",
    [*dimensions_from(Source.SESSION), *dimensions_from(Source.EVALUATION)],
    ids=lambda one: one.name,
)
def test_a_dimension_is_a_text_column_of_each_table_that_its_source_names(dimension):
    homes = {
        Source.SESSION: ["sessions", "evaluations"],
        Source.EVALUATION: ["evaluations"],
    }
    for table in homes[dimension.source]:
        assert SQLModel.metadata.tables[table].columns[dimension.name].type.python_type is str
