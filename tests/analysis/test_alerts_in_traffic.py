"""Alerts under the traffic that real agents have: retries, hard hours, and many failure groups."""

import itertools
import string
from datetime import UTC, datetime, timedelta

import pytest

from runscore_domain.alerts import CLEAR_CHECKS_TO_END
from tests.support.api import ADMIN_KEY, START, Api, event, eventually
from tests.support.evaluator import done
from tests.support.releases import obey
from tests.support.servers import sql

WORDS = ["".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)]


@pytest.fixture
def api(start, evaluator, settings):
    obey(evaluator)
    return start(alert_check_secs=0.1)


def ago(**duration):
    return (datetime.now(UTC) - timedelta(**duration) - START).total_seconds()


def runs(name, at, values, goal=None, **fields):
    for number, value in enumerate(values):
        own = {"session_id": f"{name}-{number}", "environment": name.partition("/")[0]}
        yield event("agent_start", at + number, goal=goal or own["session_id"], **own, **fields)
        yield event("agent_end", at + number, reply=done(passed=value), **own)


def watch(api, name, kind, **filters):
    definition = {"alerts": [kind], "filters": filters}
    return api.post("/v1/dashboards", json={"name": name, "definition": definition}).json()


def alerts_after_further_checks(api, settings):
    turns = set()

    def enough_have_begun():
        turns.update(row[0] for row in sql(settings["database_url"], "SELECT taken_at FROM turns"))
        return len(turns) >= CLEAR_CHECKS_TO_END + 2

    eventually(enough_have_begun)
    return api.read("/v1/alerts")["alerts"]


def test_neither_retries_nor_hours_that_are_always_hard_alert_and_a_new_level_can_be_accepted(api, settings):
    names = "retries", "rhythm", "fall"
    api.add(
        *(one for name in names for one in runs(f"{name}/good", ago(hours=12), [1] * 40)),
        *runs("retries/now", ago(hours=1), [0] * 15, goal="Refund order 7", user_id="ann"),
        *(one for name in names[1:] for one in runs(f"{name}/now", ago(hours=1), [0] * 15)),
        *runs("rhythm/then", ago(days=7, hours=1), [0] * 15),
        *runs("fall/then", ago(days=7, hours=1), [1] * 15),
    )
    api.evaluated(195)
    boards = {name: watch(api, name, "regression", environment=name, window="24h") for name in names}
    (alert,) = alerts_after_further_checks(api, settings)
    assert alert["dashboard_name"] == "fall"
    assert (
        alert["message"]
        == "passed is clearly worse in the last 15 runs: 1 to 0, assuming that higher is better"
    )

    fall = {"name": "fall", "definition": boards["fall"]["definition"]}
    api.put(f"/v1/dashboards/{boards['fall']['id']}", json=fall | {"definition": {}})
    eventually(lambda: not api.read("/v1/alerts")["alerts"])
    alerts_after_further_checks(api, settings)
    api.put(f"/v1/dashboards/{boards['fall']['id']}", json=fall)
    assert alerts_after_further_checks(api, settings) == []


def failing(name, at, tools):
    for number, tool in enumerate(tools):
        yield event("tool_result", at + number, f"{name}-{number}", tool_name=tool, error="It is down")


def test_a_large_new_failure_alerts_behind_many_old_groups_and_many_small_new_ones(api, settings):
    api.add(*failing("old", ago(days=5), WORDS[:210]), *failing("again", ago(hours=9), WORDS[:210]))
    api.add(*failing("small", ago(hours=5), WORDS[300:312]))
    board = watch(api, "All", "failure_group")
    before = eventually(lambda: api.read("/v1/alerts")["alerts"])
    assert len(before) == 11

    api.add(*failing("large", ago(hours=1), ["pay"] * 50))
    after = alerts_after_further_checks(api, settings)
    assert {one["id"] for one in after[:11]} == {one["id"] for one in before}
    assert [one["message"].partition(": pay")[0] for one in after[11:]] == [
        "A new failure, in 50 runs within a day"
    ]
    with Api(api.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        assert "2 more failures, the largest in 1 run" in browser.get(f"/dashboards/{board['id']}").text
