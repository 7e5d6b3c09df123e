"""An upgrade among other roles and servers."""

import uuid
from urllib.parse import urlsplit

import pytest

from tests.support.servers import create_database, sql
from tests.upgrade.frozen import restore


@pytest.fixture
def released(settings):
    settings["database_url"] = restore(
        create_database(settings["database_url"], f"released_{uuid.uuid4().hex}")
    )
    return settings["database_url"]


def test_the_schema_is_left_alone_while_nats_is_away(released, settings, commands):
    failed = commands.run("migrate", **settings | {"nats_url": "nats://127.0.0.1:1"})
    assert (failed.returncode, "NATS cannot be reached" in failed.stderr) == (3, True)
    assert sql(released, "SELECT version_num FROM alembic_version")[0][0] == "0001"


def test_a_role_that_does_not_own_the_tables_gets_the_new_ones_too(released, settings, commands, start):
    role, parts = f"role_{uuid.uuid4().hex}", urlsplit(released)
    sql(released, f"CREATE ROLE {role} LOGIN PASSWORD 'its-password'")
    sql(released, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    sql(released, f"GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA public TO {role}")
    assert commands.run("migrate", **settings).returncode == 0

    its_url = parts._replace(netloc=f"{role}:its-password@{parts.netloc.rpartition('@')[2]}").geturl()
    api = start(database_url=its_url)
    api.add_run("after")
    assert api.result("after")["status"] == "done"

    sql(released, f"REVOKE ALL ON coverage FROM {role}")
    assert api.get("/ready").json()["error"] == "database: the role has no rights on these tables: coverage"
