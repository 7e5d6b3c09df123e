import re
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_runtime.telemetry import tracing
from tests.support import running, servers, simulated
from tests.support.api import ADMIN_KEY, SECRET_KEY, Api, shared
from tests.support.evaluator import FakeEvaluator
from tests.support.graded import scored_by_reward
from tests.support.in_process import InProcessCommands
from tests.support.mail import Mailbox

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_configure():
    running.forget_own_settings()
    running.let_children_be_interrupted()
    tracing.set_up("tests")


@pytest.fixture(scope="session")
def server_urls(tmp_path_factory):
    with servers.shared_servers(tmp_path_factory.mktemp("servers")) as (postgres_url, nats_url):
        servers.migrated(servers.create_database(postgres_url, "runscore_template"))
        yield postgres_url, nats_url


@pytest.fixture(scope="session")
def new_settings(server_urls):
    """Each call gives a migrated database and streams that no other test uses."""
    postgres_url, nats_url = server_urls

    def make():
        name = f"test_{uuid.uuid4().hex}"
        return {
            "database_url": servers.create_database(postgres_url, name, "TEMPLATE runscore_template"),
            "nats_url": nats_url,
            "nats_prefix": name,
            "admin_key": ADMIN_KEY,
            "evaluator_poll_idle_secs": 0.1,
            "secret_key": SECRET_KEY,
            "otlp_join_secs": 0,
        }

    return make


@pytest.fixture
def settings(new_settings, evaluator):
    return {**new_settings(), "evaluator_endpoint": evaluator.url}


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
def start(settings, request):
    """Starts services, all four unless some are named, and gives their API; `api.stop()` stops them early."""

    def start_services(*names, port=0, **overrides):
        cleanup = ExitStack()
        request.addfinalizer(cleanup.close)
        context = running.services(names or running.ALL_SERVICES, {**settings, **overrides}, port)
        client = cleanup.enter_context(Api(cleanup.enter_context(running.on_a_thread(context))))
        client.stop = cleanup.close
        return client

    return start_services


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
    runner = InProcessCommands(tmp_path)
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
