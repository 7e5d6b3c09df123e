"""An evaluator's `kind` and `enabled`."""

from tests.support.evaluators import TONE, add, change


def kind_and_enabled(row):
    return row["kind"], row["enabled"]


def test_the_kind_follows_from_the_body_and_cannot_be_changed(start, second):
    api = start("query")
    assert kind_and_enabled(add(api, "rules", second)) == ("http", True)
    assert kind_and_enabled(add(api, "tone", second, judge=TONE)) == ("judge", True)
    for name, judge in (("rules", TONE), ("tone", None)):
        refused = api.patch(f"/v1/evaluators/{name}", json={"judge": judge})
        assert (refused.status_code, "cannot be changed" in refused.json()["error"]) == (422, True)
    assert kind_and_enabled(change(api, "rules", judge=None, paused=True)) == ("http", True)
    moved = change(api, "tone", url=f"{second.url}/v2", judge={**TONE, "model": "other"})
    assert (moved["kind"], moved["judge"]["model"], moved["inactivity_timeout_secs"]) == (
        "judge",
        "other",
        1800,
    )


def test_default_is_enabled_while_a_scheduler_has_the_endpoint(start):
    api = start("query", evaluator_endpoint=None)
    assert kind_and_enabled(api.read("/v1/evaluators/default")) == ("http", False)
    scheduler = start("scheduler")
    assert kind_and_enabled(api.read("/v1/evaluators/default")) == ("http", True)
    assert change(api, "default", url="", judge=None, sample_rate=0.5)["sample_rate"] == 0.5
    scheduler.stop()
    start("scheduler", evaluator_endpoint=None)
    assert kind_and_enabled(api.read("/v1/evaluators/default")) == ("http", False)
