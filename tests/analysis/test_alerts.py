import base64
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from runscore_domain.alerts import CLEAR_CHECKS_TO_END
from runscore_domain.errors import SettingsError
from runscore_runtime.settings import load_settings
from tests.support.api import ADMIN_KEY, START, Api, event, eventually
from tests.support.evaluator import Answer, FakeEvaluator, done, in_turn
from tests.support.servers import sql

SECRET = "the-webhook-secret"


@pytest.fixture
def hook():
    with FakeEvaluator() as server:
        yield server


@pytest.fixture
def api(start, evaluator, hook):
    evaluator.on_post = lambda call: call.json["events"][-1]["payload"]["reply"]
    alerting = {
        "alert_webhook_urls": f"{hook.url}/T/secret",
        "alert_webhook_secret": SECRET,
        "alert_check_secs": 0.1,
    }
    start("scheduler", **alerting, public_url="https://scores.example.com")
    return start(**alerting, public_url="https://scores.example.com")


def score(api, name, replies, days_ago=1):
    at = (datetime.now(UTC) - timedelta(days=days_ago) - START).total_seconds()
    before = len(api.evaluations())
    api.add(
        *(event("agent_end", at, f"{name}-{number}", reply=reply) for number, reply in enumerate(replies))
    )
    api.evaluated(before + len(replies))


def watch(api, *kinds, name="Quality", **display):
    return api.post(
        "/v1/dashboards", json={"name": name, "definition": {"alerts": kinds, "display": display}}
    ).json()


def wait_for_further_checks(settings):
    """Waits until enough checks have run to start or end any alert, and every webhook has been delivered."""
    url, turns = settings["database_url"], set()

    def enough_have_begun():
        turns.add(sql(url, "SELECT taken_at FROM turns WHERE work = 'alerts'")[0][0])
        # The first check began too early to count, and the last may not have finished.
        return len(turns) >= CLEAR_CHECKS_TO_END + 2

    eventually(enough_have_begun)
    eventually(lambda: not sql(url, "SELECT FROM webhooks"))


def test_one_signed_webhook_is_retried_when_an_alert_starts_and_one_when_it_ends(
    api, hook, commands, settings
):
    hook.on_post = in_turn(Answer(status=503), b"ok")
    score(api, "bad", [done(tone=0.1, calls=0), *[done(tone=0.1, calls=7)] * 4])
    board = watch(api, "threshold", name="<!channel> & co")
    eventually(lambda: hook.posts)
    assert "tone averages 0.1" in commands.run("alerts", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    with Api(api.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        assert (
            "past its threshold of 0.5, assuming that higher is better"
            in browser.get(f"/dashboards/{board['id']}").text
        )
    score(api, "good", [done(tone=1)] * 10)
    eventually(lambda: len(hook.posts) == 3)
    wait_for_further_checks(settings)

    refused, started, ended = hook.posts
    assert (refused.body, refused.headers["webhook-id"]) == (started.body, started.headers["webhook-id"])
    first, last = (Webhook(SECRET.encode()).verify(call.body, call.headers) for call in (started, ended))
    with pytest.raises(WebhookVerificationError):
        Webhook(b"another secret").verify(ended.body, ended.headers)
    assert (first["type"], last["type"], first["alert"]["id"]) == (
        "alert.started",
        "alert.ended",
        last["alert"]["id"],
    )
    assert first["text"] == (
        "Alert on &lt;!channel&gt; &amp; co: tone averages 0.1 over 5 evaluations, past its threshold of 0.5"
        ", assuming that higher is better"
        f"\nhttps://scores.example.com/default/dashboards/{board['id']}"
    )
    assert (api.read("/v1/alerts"), last["reason"]) == ({"alerts": []}, "recovered")


def test_a_clear_regression_and_failing_evaluations_alert_until_the_dashboard_goes(api, hook):
    score(
        api,
        "before",
        [done(tone=0.95 + n / 1000, cost=5 + n % 2, speed=5 + n % 2) for n in range(20)],
        days_ago=8,
    )
    score(api, "now", [done(tone=0.85 + n / 1000, cost=2 + n % 2, speed=9 + n % 2) for n in range(20)])
    score(api, "failed", [{"status": "error", "error": "down"}] * 11)
    watch(api, name="Silent")
    board = watch(api, "threshold", "regression", "failures", scores={"cost": {"lower_is_better": True}})
    eventually(lambda: len(hook.posts) == 2)
    assert {alert["message"] for alert in api.read("/v1/alerts")["alerts"]} == {
        "tone is clearly worse in the last 15 runs: 0.94 to 0.86, assuming that higher is better",
        "11 of 51 evaluations failed in the last hour",
    }
    api.delete(f"/v1/dashboards/{board['id']}")
    eventually(
        lambda: [call.json["type"] for call in hook.posts] == ["alert.started"] * 2 + ["alert.ended"] * 2
    )


def test_an_ending_says_why_and_a_stray_score_elsewhere_ends_nothing(api, hook, settings):
    score(api, "bad", [done(tone=0.1, cost=0.03, tool_errors=0)] * 5)
    definition = {"alerts": ["threshold"], "filters": {"environment": api.sessions()[0]["environment"]}}
    boards = [
        api.post("/v1/dashboards", json={"name": name, "definition": definition}).json() for name in "ab"
    ]
    eventually(lambda: len(hook.posts) == 2)
    api.add(event("agent_end", 0, "stray", environment="elsewhere", reply=done(tone=1.05)))
    api.evaluated(6)
    score(api, "within", [done(tone=1.01)])
    wait_for_further_checks(settings)
    assert [call.json["alert"]["key"] for call in hook.posts] == ["tone", "tone"]

    api.put(f"/v1/dashboards/{boards[0]['id']}", json={"name": "a", "definition": {}})
    eventually(lambda: len(hook.posts) == 3)
    for name in ("bad-0", "bad-1"):
        api.delete(f"/v1/sessions/{name}")
    eventually(lambda: len(hook.posts) == 4)
    assert [call.json["reason"] for call in hook.posts[2:]] == ["turned_off", "too_little_data"]


def test_a_regression_ends_with_its_direction_or_with_good_runs_that_come_late(api, hook):
    score(api, "before", [done(tone=1, spent=0.8)] * 40, days_ago=3)
    score(api, "fall", [done(tone=0, spent=0.4)] * 22, days_ago=2)
    watch(api, "regression")
    eventually(lambda: len(hook.posts) == 2)
    api.patch("/v1/measures/spent", json={"lower_is_better": True})
    eventually(lambda: len(hook.posts) == 3)
    score(api, "late", [done(tone=1)] * 105)
    eventually(lambda: len(hook.posts) == 4)
    endings = [(call.json["alert"]["key"], call.json["reason"]) for call in hook.posts[2:]]
    assert endings == [("spent", "turned_off"), ("tone", "recovered")]


def test_a_sampled_evaluator_that_always_fails_raises_an_alert(api, hook, second):
    second.on_post = lambda _: {"status": "error", "error": "down"}
    api.post("/v1/evaluators", json={"name": "judge", "url": second.url, "sample_rate": 0.1})
    at = (datetime.now(UTC) - START).total_seconds() - 60
    api.add(*(event("agent_end", at, f"s{number}", reply=done(tone=1)) for number in range(80)))
    watch(api, "failures")
    assert "evaluations by judge failed" in eventually(lambda: hook.posts)[0].json["text"]


def test_a_whsec_secret_is_verified_by_a_standard_receiver(start, evaluator, hook):
    secret = "whsec_" + base64.b64encode(bytes(range(200, 232))).decode()
    evaluator.on_post = lambda call: done(tone=0.1)
    api = start(alert_webhook_urls=hook.url, alert_webhook_secret=secret, alert_check_secs=0.1)
    score(api, "bad", [None] * 5)
    watch(api, "threshold")
    call = eventually(lambda: hook.posts)[0]
    assert Webhook(secret).verify(call.body, call.headers)["type"] == "alert.started"
    with pytest.raises(SettingsError, match="base64"):
        load_settings(alert_webhook_secret="whsec_not base64!")


def test_a_destination_needs_a_secret():
    with pytest.raises(SettingsError, match="ALERT_WEBHOOK_SECRET"):
        load_settings(alert_webhook_urls="https://hooks.example.com/x")
