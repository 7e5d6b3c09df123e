"""Brings the schema up to date, in one transaction: a failure or a crash leaves the database as it was."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import asyncpg
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, exc
from sqlalchemy.ext.asyncio import create_async_engine
from sqlmodel import SQLModel

from runscore_domain.errors import RunscoreError
from runscore_store.database import outages
from runscore_store.database.connections import MIGRATION_LOCK, SCHEMA_REVISION, Database

ProgressReporter = Callable[[str], None]

# While it waits for a table, everything else queues behind it. So it lets go soon, and tries again.
_LOCK_TIMEOUT_SECS = 3
_LOCK_ATTEMPTS = 10
_STILL_AT_IT_SECS = 10

_SETTINGS = f"""
SET lock_timeout = '{_LOCK_TIMEOUT_SECS}s'; SET idle_in_transaction_session_timeout = 0;
SET maintenance_work_mem = '256MB'
"""
_LOCK_STATES = (asyncpg.LockNotAvailableError.sqlstate, asyncpg.DeadlockDetectedError.sqlstate)
_EXISTING_TABLES = "SELECT name FROM unnest($1::text[]) AS name WHERE to_regclass(name) IS NOT NULL"
_HOLDERS = """
SELECT string_agg(DISTINCT pid::text, ', ') FROM pg_locks
WHERE granted AND pid <> pg_backend_pid() AND relation IN (SELECT to_regclass(unnest($1::text[])))
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# Services may run as a role that does not own the tables, and it must not lose its way in.
_GRANTS_AS_ON_EVENTS = """
SELECT format('GRANT %s ON %I TO %s', privilege_type, name, grantee::regrole)
FROM pg_class, aclexplode(relacl), unnest($1::text[]) AS name
WHERE oid = 'events'::regclass AND grantee NOT IN (0, relowner)
"""
_MAY_CREATE = """
SELECT current_user, coalesce(current_schema, ''), has_schema_privilege(current_schema, 'CREATE')
"""


class MigrationError(RunscoreError):
    pass


def alembic_config(connection: Connection | None = None, report: ProgressReporter = print) -> Config:
    config = Config(attributes={"connection": connection, "report": report})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


async def migrate(database: Database, report: ProgressReporter = lambda _: None) -> None:
    """Two migrations at once take turns. `report` gets a line for each step, and more lines while a step lasts."""
    connection = await database.connect(None)
    started = time.monotonic()
    ticking = asyncio.create_task(_report_elapsed_time(report, started))
    try:
        await _lock_for_migration(connection, report)
        await _upgrade_when_free(connection, report)
    except (asyncpg.PostgresError, exc.DBAPIError, OSError, asyncpg.InterfaceError) as error:
        cause = _describe_failure(error)
        raise MigrationError(f"the migration failed, and changed nothing: {cause}") from error
    finally:
        ticking.cancel()
        connection.terminate()


def _describe_failure(error: Exception) -> str:
    if outages.error_sqlstate(error) in (None, outages.DISK_FULL):
        cause = outages.as_connection_error(error)
        return f"{cause}. {cause.fix}"
    return outages.error_first_line(error)


async def _report_elapsed_time(report: ProgressReporter, started: float) -> None:
    while True:
        await asyncio.sleep(_STILL_AT_IT_SECS)
        report(f"  still working, {time.monotonic() - started:.0f} s so far")


async def _lock_for_migration(connection: "asyncpg.Connection[Any]", report: ProgressReporter) -> None:
    encoding = await connection.fetchval("SHOW server_encoding")
    if encoding != "UTF8":
        raise MigrationError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    if not await connection.fetchval(f"SELECT pg_try_advisory_lock({MIGRATION_LOCK})"):
        report("Waiting for another migration to finish")
        await connection.execute("SET lock_timeout = 0")
        await connection.execute(f"SELECT pg_advisory_lock({MIGRATION_LOCK})")
    await connection.execute(_SETTINGS)
    # If this process is killed, its locks go at once. Not every system's Postgres can do that.
    with suppress(asyncpg.InvalidParameterValueError):
        await connection.execute("SET client_connection_check_interval = '1s'")


async def _upgrade_when_free(connection: "asyncpg.Connection[Any]", report: ProgressReporter) -> None:
    async def lend() -> "asyncpg.Connection[Any]":
        return connection

    engine = create_async_engine("postgresql+asyncpg://", async_creator=lend, poolclass=NullPool)
    async with engine.connect() as adapted:
        for attempt in range(1, _LOCK_ATTEMPTS + 1):
            try:
                async with adapted.begin():
                    return await adapted.run_sync(_upgrade, report, is_first_attempt=attempt == 1)
            except exc.DBAPIError as error:
                if outages.error_sqlstate(error) not in _LOCK_STATES:
                    raise
            holders = await connection.fetchval(_HOLDERS, list(SQLModel.metadata.tables)) or "unknown"
            report(f"Waiting for the tables, which Postgres process {holders} is using")
            await asyncio.sleep(1)
    raise MigrationError(
        f"the migration changed nothing, because Postgres process {holders} keeps its tables locked;"
        " stop the old services and any backup, and run it again"
    )


def _upgrade(connection: Connection, report: ProgressReporter, *, is_first_attempt: bool) -> None:
    found = MigrationContext.configure(connection).get_current_revision()
    if found == SCHEMA_REVISION:
        return
    known = {script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()}
    if found and found not in known:
        raise MigrationError(f"the database has schema {found}, from a newer Runscore or another program")
    _check_privileges(connection)
    if found is None:
        command.upgrade(alembic_config(connection, lambda _: None), "head")
        return
    if is_first_attempt:
        report(f"Upgrading the database from schema {found} to {SCHEMA_REVISION}")
    # All at once and before any work, so that no step is lost to a lock that comes late.
    tables = connection.exec_driver_sql(_EXISTING_TABLES, (list(SQLModel.metadata.tables),)).scalars().all()
    connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)}")
    command.upgrade(alembic_config(connection, report), "head")
    new_tables = [name for name in SQLModel.metadata.tables if name not in tables]
    for grant in connection.exec_driver_sql(_GRANTS_AS_ON_EVENTS, (new_tables,)).scalars().all():
        connection.exec_driver_sql(grant)


def _check_privileges(connection: Connection) -> None:
    role, schema_name, may_create = connection.exec_driver_sql(_MAY_CREATE).one()
    if not schema_name:
        raise MigrationError(
            f"the schema that the URL names does not exist, or the role {role} may not use it"
        )
    if not may_create:
        grant = f'GRANT CREATE ON SCHEMA "{schema_name}" TO "{role}"'
        raise MigrationError(f"the role {role} may not create tables; as the database's owner, run: {grant}")
