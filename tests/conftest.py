import os
import re
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_runtime.telemetry import tracing
from tests.support import running, servers, simulated, tools
from tests.support.api import ADMIN_KEY, SECRET_KEY, Api, shared
from tests.support.evaluator import FakeEvaluator
from tests.support.graded import scored_by_reward
from tests.support.mail import Mailbox
from tests.support.quick_commands import QuickCommands
from tests.support.warm import WarmDatabase

pytest_plugins = ["tests.support.quick"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")
# Hypothesis also draws constants from the modules that happen to be imported, which varies with the tests' order.
providers._get_local_constants = lambda: providers._local_constants


def pytest_configure():
    running.forget_own_settings()
    running.let_children_be_interrupted()
    # Without cached bytecode, every process that a test starts would compile Runscore again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    tools.load_certificates_lazily()
    tracing.set_up("tests")


@pytest.fixture(scope="session")
def server_urls(tmp_path_factory):
    with servers.shared_servers(tmp_path_factory.mktemp("servers")) as (postgres_url, nats_url):
        servers.migrated(servers.create_database(postgres_url, "runscore_template"))
        yield postgres_url, nats_url


def _new_database(server_urls):
    return servers.create_database(server_urls[0], f"test_{uuid.uuid4().hex}", "TEMPLATE runscore_template")


def _settings_with_new_streams(server_urls, database_url):
    return {
        "database_url": database_url,
        "nats_url": server_urls[1],
        "nats_prefix": f"test_{uuid.uuid4().hex}",
        "admin_key": ADMIN_KEY,
        "evaluator_poll_idle_secs": 0.25,
        "secret_key": SECRET_KEY,
        "otlp_join_secs": 0,
    }


@pytest.fixture(scope="session")
def new_settings(server_urls):
    """Each call gives a migrated database and streams that no other test uses."""
    return lambda: _settings_with_new_streams(server_urls, _new_database(server_urls))


@pytest.fixture
def settings(request, new_settings, evaluator):
    """A test that asks for this has a database of its own, and may do anything to it."""
    assert "warm_database" not in request.fixturenames, "name `settings` among the test's arguments"
    return {**new_settings(), "evaluator_endpoint": evaluator.url}


@pytest.fixture(scope="session")
def warm_database(server_urls):
    with WarmDatabase(_new_database(server_urls)) as database:
        yield database


@pytest.fixture
def evaluator():
    with FakeEvaluator() as server:
        yield server


@pytest.fixture
def second():
    with FakeEvaluator() as server:
        yield server


@pytest.fixture
def third():
    with FakeEvaluator() as server:
        yield server


@pytest.fixture
def start(request, server_urls, evaluator):
    """Starts services, all four unless some are named, and gives their API; `api.stop()` stops them early.

    They run on the warm database, which is emptied afterwards, unless the test also asks for `settings`.
    """
    if "settings" in request.fixturenames:
        warm, settings = None, request.getfixturevalue("settings")
    else:
        warm = request.getfixturevalue("warm_database")
        settings = {**_settings_with_new_streams(server_urls, warm.url), "evaluator_endpoint": evaluator.url}
    all_started = ExitStack()

    def start_services(*names, port=0, **overrides):
        names, chosen = names or running.ALL_SERVICES, {**settings, **overrides}
        if warm and not warm.is_in_use and chosen["database_url"] == warm.url:
            server = warm.serving(names, chosen, port)
        else:
            server = running.on_a_thread(running.services(names, chosen, port))
        cleanup = all_started.enter_context(ExitStack())
        client = cleanup.enter_context(Api(cleanup.enter_context(server)))
        client.stop = cleanup.close
        return client

    with all_started:
        if warm:
            all_started.callback(warm.reset)
        yield start_services


@pytest.fixture
def api(start):
    return start()


@pytest.fixture(scope="session")
def simulated_runs(new_settings):
    """A Runscore that has scored `simulated.RUNS` by their `reward`. Tests must not change what it holds."""
    with scored_by_reward(new_settings(), simulated.NDJSON, len(simulated.RUNS)) as api:
        yield api


@pytest.fixture(scope="session")
def real_runs(new_settings):
    """The same for the 394 benchmark runs, which are not in this repository."""
    events = shared("runs/benchmark-runs.ndjson.gz").read_bytes()
    with scored_by_reward(new_settings(), events, 394) as api:
        yield api


@pytest.fixture
def commands(tmp_path):
    runner = QuickCommands(tmp_path)
    yield runner
    runner.stop_all()


@pytest.fixture
def own_postgres(tmp_path):
    """For tests that stop or kill it."""
    with PrivatePostgres(tmp_path) as server:
        servers.migrated(server.url)
        yield server


@pytest.fixture
def own_nats(tmp_path):
    with PrivateNats(tmp_path) as server:
        yield server


@pytest.fixture
def signed_in(request):
    """A browser with no script, which has signed in with a key."""

    def sign_in(api, key=ADMIN_KEY):
        browser = Api(api.url, None)
        request.addfinalizer(browser.close)
        assert browser.post("/sign-in", data={"key": key}).status_code == 303
        browser.csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/organisations").text)[1]
        return browser

    return sign_in


@pytest.fixture
def mailbox():
    with Mailbox() as server:
        yield server
