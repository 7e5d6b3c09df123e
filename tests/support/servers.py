"""Postgres and NATS for the tests: containers where a Docker engine answers, otherwise the servers of `up`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import asyncpg
import docker

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_store.database.connections import Database
from runscore_store.database.migrate import migrate


class _ThrowawayPostgres(PrivatePostgres):
    """No test kills this server and nothing outlives it, so it need not wait for the disk or tidy up."""

    options = (
        *PrivatePostgres.options,
        "fsync=off",
        "full_page_writes=off",
        "autovacuum=off",
        "shared_buffers=128MB",
    )


def docker_answers():
    try:
        return docker.from_env(timeout=3).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def shared_servers(folder):
    """Starts Postgres and NATS, and gives their URLs in that order."""
    if docker_answers():
        from testcontainers.nats import NatsContainer
        from testcontainers.postgres import PostgresContainer

        with (
            PostgresContainer("postgres:15", driver=None) as postgres,
            NatsContainer("nats:2.10").with_command("-js") as nats,
        ):
            yield postgres.get_connection_url(), nats.nats_uri()
    else:
        with _ThrowawayPostgres(folder) as postgres, PrivateNats(folder) as nats:
            yield postgres.url, nats.url


def sql(url, statement, *arguments):
    """Runs one statement on a connection of its own, and returns the rows."""

    async def run():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    # This runs on a thread, because Playwright may have an event loop running on the test's own thread.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


@contextmanager
def holding(url, statement):
    """Runs the statement and holds its locks. It gives the id of the Postgres process that holds them."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        connection = runner.run(asyncpg.connect(url))
        try:
            runner.run(connection.execute(f"BEGIN; {statement}"))
            yield connection.get_server_pid()
        finally:
            runner.run(connection.close())


def refuse(url, table, condition, error="check_violation"):
    """Makes Postgres refuse to insert rows that meet the condition, until the trigger `refusing` is dropped."""
    function = f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {error}; END'"
    sql(url, function)
    sql(
        url,
        f"CREATE TRIGGER refusing BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION refuse()",
    )


def create_database(server_url, name, options=""):
    """Creates a database, and returns its URL."""
    sql(server_url, f"CREATE DATABASE {name} {options}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


def with_database(url, work):
    """Returns the result of the async function `work`, which is given a `Database`."""

    async def run():
        async with Database(url) as database:
            return await work(database)

    return asyncio.run(run())


def migrated(url):
    """Migrates the database, and returns its URL."""
    with_database(url, migrate)
    return url


def dump_as_text(url):
    """Returns every row of every table as one text, in which a test can look for what must not be stored."""
    columns = """
    SELECT table_name, string_agg(format(CASE data_type WHEN 'bytea' THEN 'encode(%I, ''escape'')' ELSE '%I' END,
        column_name), ', ') FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1
    """
    each = [f"SELECT concat_ws(' ', {listed}) FROM {table}" for table, listed in sql(url, columns)]
    return "\n".join(row[0] for row in sql(url, " UNION ALL ".join(each)))
