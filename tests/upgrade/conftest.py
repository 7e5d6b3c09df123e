"""Every test here that asks for `frozen` runs once for each released schema, unless it names some."""

import uuid
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

import pytest

from tests.support.api import eventually
from tests.support.clock import set_clock
from tests.support.servers import create_database, migrated
from tests.upgrade.frozen import SCHEMAS, FixedPortServer, FrozenRelease, restore


@pytest.fixture(params=SCHEMAS)
def frozen(request):
    return FrozenRelease(request.param)


@pytest.fixture(scope="session")
def upgraded_template(server_urls):
    """Returns a function from a schema to the name of a database that holds its dump, migrated."""

    @cache
    def template_name(schema):
        url = create_database(server_urls[0], f"upgraded_{uuid.uuid4().hex}")
        return urlsplit(migrated(restore(url, schema))).path[1:]

    return template_name


@pytest.fixture
def upgraded(frozen, upgraded_template, server_urls, settings):
    """Points `settings`, and so `start`, at a copy of the migrated dump, and returns the copy's URL."""
    template = upgraded_template(frozen.schema)
    url = create_database(server_urls[0], f"released_{uuid.uuid4().hex}", f"TEMPLATE {template}")
    settings.update(
        database_url=url, admin_key=frozen.keys["admin"], secret_key=frozen.secrets.get("secret_key")
    )
    # The frozen links, cookies and codes expire, so the clock goes back to the freeze.
    set_clock(url, frozen.frozen_at)
    return url


@pytest.fixture
def fixed_server(frozen):
    """The server that the dump's webhooks and stored evaluators point at.

    A test that starts a scheduler or a dispatcher asks for it before `start` or `commands`. It then holds the port
    for as long as its services run, and their calls reach no other test.
    """

    def listening():
        # Another test on this machine may have the port for a while.
        with suppress(OSError):
            return FixedPortServer(frozen.fixed_port)

    with eventually(listening, 180) as server:
        yield server
