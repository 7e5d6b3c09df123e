"""`DATABASE_URL` as providers and other drivers write it."""

import os
import uuid
from urllib.parse import urlsplit

import pytest
import trustme

from runscore_cli.local.postgres import PrivatePostgres
from tests.support.servers import create_database, sql


@pytest.fixture
def bare_url(settings):
    return create_database(settings["database_url"], f"empty_{uuid.uuid4().hex}").partition("?")[0]


@pytest.fixture
def migrate(commands, settings):
    """Gives the one line that a failure prints, or None."""

    def run(url, **more):
        finished = commands.run("migrate", **settings | {"database_url": url}, **more)
        assert len(finished.stderr.splitlines()) == bool(finished.returncode), finished.stderr
        assert urlsplit(url).password not in finished.stderr
        return finished.stderr or None

    return run


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=prefer&channel_binding=prefer&connect_timeout=10",
        "schema=public&connection_limit=5",
        "ssl=false",
    ],
)
def test_other_drivers_options_are_taken(start, settings, options):
    base = settings["database_url"].partition("?")[0].replace("postgresql://", "postgres://")
    assert start("query", database_url=f"{base}?{options}").evaluations() == []


def test_everything_lives_in_the_schema_that_is_named(bare_url, migrate, start):
    url = f"{bare_url}?schema=Run Score"
    assert "the schema that the URL names does not exist" in migrate(url)
    sql(bare_url, 'CREATE SCHEMA "Run Score"')
    assert migrate(url) is None
    api = start(database_url=url)
    api.add_run()
    assert api.result()["status"] == "done"
    assert sql(bare_url, "SELECT FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_role_that_may_not_create_is_told_the_grant_and_then_needs_nothing_else(bare_url, migrate, start):
    role, parts = f"role_{uuid.uuid4().hex}", urlsplit(bare_url)
    sql(bare_url, f"CREATE ROLE {role} LOGIN PASSWORD 'its-password'")
    url = parts._replace(netloc=f"{role}:its-password@{parts.netloc.rpartition('@')[2]}").geturl()
    sql(bare_url, migrate(url).partition("run: ")[2])
    assert migrate(url) is None
    api = start(database_url=url)
    api.add_run()
    assert api.result()["status"] == "done"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("ssl=require", "offers no TLS"),
        ("sslmode=on", "sslmode must be one of"),
        ("sslmode=verify-full&sslrootcert=/no/such/file", "sslrootcert names does not exist"),
        ("colour=blue", 'unrecognized configuration parameter "colour"'),
    ],
)
def test_an_option_that_cannot_work_is_named_in_one_line(bare_url, migrate, options, words):
    assert words in migrate(f"{bare_url}?{options}")


def test_tls_with_the_systems_authorities_checks_the_certificate(tmp_path, migrate):
    authority, server = trustme.CA(), PrivatePostgres(tmp_path)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with server:
        pem = server.folder / "data/server.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        pem.chmod(0o600)
        os.chown(pem, pem.parent.stat().st_uid, pem.parent.stat().st_gid)
        server.stop()
        server.options += ("ssl=on", "ssl_cert_file=server.pem", "ssl_key_file=server.pem")
        server.start()
        url, trusted = server.url.partition("?")[0], {"ssl_cert_file": tmp_path / "ca.pem"}

        assert migrate(f"{url}?ssl=require") is None
        for options in ("sslmode=verify-full&sslrootcert=system", "ssl=true"):
            assert "certificate of Postgres is refused" in migrate(f"{url}?{options}")
            assert migrate(f"{url}?{options}", **trusted) is None
        by_another_name = url.replace("127.0.0.1", "localhost")
        assert "refused" in migrate(f"{by_another_name}?sslrootcert=system", **trusted)
