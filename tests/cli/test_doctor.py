import json

import pytest

from runscore_cli.local.server import free_port
from tests.support.api import ADMIN_KEY, eventually
from tests.support.evaluator import Answer
from tests.support.servers import sql


@pytest.fixture
def faults(commands):
    def examine(url, **settings):
        finished = commands.run("doctor", "--json", runscore_url=url, runscore_key=ADMIN_KEY, **settings)
        findings = json.loads(finished.stdout)["findings"]
        assert findings, "nothing was checked"
        found = {
            one["check"]: f"{one['detail']} {one['fix']}" for one in findings if one["verdict"] == "FAIL"
        }
        assert bool(finished.returncode) == bool(found)
        return found

    return examine


def test_a_healthy_system_has_no_fault(faults, api):
    api.add_run()
    api.result()
    assert faults(api.url) == {}


def test_an_unset_or_unreachable_evaluator(faults, start):
    assert "runscore evaluators add" in faults(start(evaluator_endpoint=None).url)["evaluator"]
    start("scheduler", evaluator_endpoint=f"http://127.0.0.1:{free_port()}")
    uninformed = start("query", evaluator_endpoint=None)
    eventually(lambda: uninformed.read("/v1/status")["evaluator"]["checked_at"])
    start("dispatcher", evaluator_endpoint="http://127.0.0.1:1")
    eventually(lambda: "cannot connect" in faults(uninformed.url)["evaluator"])


def test_a_refused_token(faults, api, evaluator):
    evaluator.on_config = evaluator.on_post = Answer({"detail": "invalid bearer token"}, 401)
    api.add_run()
    api.result()
    found = faults(api.url)
    assert "the same EVALUATOR_TOKEN" in found["evaluator"]
    assert "1 of the last 1 failed; the latest: HTTP 401" in found["results"]


def test_work_piling_up_names_the_missing_service(faults, start, settings):
    api = start("ingest", "query")
    api.add_run("s1")
    api.add_run("s2")
    api.re_evaluate("s2")
    sql(settings["database_url"], "UPDATE jobs SET next_attempt_at = now() - interval '5 minutes'")
    sql(settings["database_url"], "UPDATE sessions SET arrived_at = now() - interval '5 minutes'")
    found = faults(api.url)
    assert "runscore serve scheduler" in found["scheduler"]
    assert "runscore serve dispatcher" in found["evaluator"]


def test_a_broker_or_a_database_that_is_down(faults, start, own_nats, own_postgres):
    urls = {"nats_url": own_nats.url, "database_url": own_postgres.url}
    api = start(**urls)
    own_nats.stop()
    assert list(faults(api.url)) == ["broker"]
    own_postgres.stop()
    assert list(faults(api.url)) == ["database"]
    api.stop()
    assert list(faults(api.url, **urls)) == ["server", "database", "broker"]
