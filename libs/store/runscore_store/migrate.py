"""Brings the schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from runscore_store.database import Database, StoreUnavailableError, outages_named


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


async def migrate(database: Database) -> None:
    """Runs in one transaction under a lock, so two at once take turns and a crash leaves nothing half done."""
    with outages_named():
        async with database.engine.begin() as connection:
            await connection.run_sync(_upgrade)


def _upgrade(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        raise StoreUnavailableError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")
    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('runscore.migrate'))")
    try:
        command.upgrade(alembic_config(connection), "head")
    except CommandError as error:
        raise StoreUnavailableError(
            f"the database was migrated by a newer Runscore or by another program ({error})"
        ) from error
