from datetime import UTC, datetime, timedelta

import pytest

from tests.support import running
from tests.support.api import Api, event, eventually
from tests.support.evaluator import FakeEvaluator, Gate, pending

HOUR = 3600


@pytest.fixture(scope="module")
def scored(new_settings):
    """Each end carries the evaluator's reply to it. Session `a` is scored twice."""

    def finish(session_id, at, reply, **fields):
        before = len(api.evaluations())
        api.add(event("agent_end", at, session_id, reply={"status": "done", **reply}, **fields))
        api.evaluated(before + 1)

    with FakeEvaluator() as evaluator:
        evaluator.on_post = lambda call: call.json["events"][-1]["payload"]["reply"]
        context = running.services(
            running.ALL_SERVICES, {**new_settings(), "evaluator_endpoint": evaluator.url}
        )
        with running.on_a_thread(context) as url, Api(url) as api:
            finish(
                "a", 0, {"scores": {"tone": 0.1, "cost": 9}, "evaluator_version": "v1"}, environment="prod"
            )
            finish(
                "b", 60, {"scores": {"tone": 0.5, "x:y": 1, "cost": "high"}}, environment="prod", release="2"
            )
            finish("a,b", 2 * HOUR, {"status": "error", "error": "boom"}, agent_id="other")
            finish(
                "a", 5, {"scores": {"tone": 0.7, "cost": 2}, "evaluator_version": "v2"}, environment="prod"
            )
            yield api


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["a", "a,b", "b", "a"]),
        ("environment=&status=&ts_from=", ["a", "a,b", "b", "a"]),
        ("session_id=a,b", ["a,b"]),
        ("session_id=b,a", ["a", "b", "a"]),
        ("session_id=a,b&session_id=b", ["a,b", "b"]),
        ("agent_id=other", ["a,b"]),
        ("release=2", ["b"]),
        ("evaluator_version=v1", ["a"]),
        ("environment=dev, staging", ["a,b"]),
        ("status=error,timeout", ["a,b"]),
        ("latest_per_session=true", ["a", "a,b", "b"]),
        ("latest_per_session=true&evaluator_version=v1", []),
        ("latest_per_session=true&score_filters=tone:..0.2", []),
        ("score_filters=tone:0.5..0.7", ["a", "b"]),
        ("score_filters=tone:0.5..,cost:..3", ["a"]),
        ("score_filters=cost:-1e3..", ["a", "a"]),
        ("score_filters=x:y:1..1", ["b"]),
        ("score_filters=absent:..", []),
        ("time_field=started_at&ts_from=2026-03-01T10:01:00Z&ts_to=2026-03-01T12:00:00Z", ["a,b", "b"]),
        ("time_field=started_at&ts_to=2026-03-01T11:00:00%2B01:00", ["a", "a"]),
        ("ts_to=2026-03-02", []),
    ],
)
def test_the_list_and_the_aggregate_apply_each_filter_alike(scored, query, expected):
    assert [
        row["session_id"] for row in scored.get(f"/evaluations?{query}").json()["evaluations"]
    ] == expected
    aggregate = scored.get(f"/evaluations/aggregate?{query}").json()
    assert (aggregate["total"], aggregate["sessions"]) == (len(expected), len(set(expected)))
    assert sum(bucket["total"] for bucket in aggregate["timeline"]["buckets"]) == len(expected)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("evaluations?enviroment=prod", "enviroment: this route has no such parameter"),
        ("evaluations?status=finished", "status: should be"),
        ("evaluations?score_filters=tone", "score_filters: 'tone' is not like"),
        ("evaluations?score_filters=tone:a..b", "score_filters:"),
        ("evaluations?score_filters=tone:nan..", "score_filters:"),
        ("evaluations?score_filters=" + ",".join(["k:0..1"] * 21), "the limit is 20"),
        ("evaluations?ts_from=03/04/2026", "ts_from: '03/04/2026' is ambiguous"),
        ("evaluations?limit=0", "limit:"),
        ("evaluations?cursor=999", "cursor: no such evaluation"),
        ("evaluations?cursor=" + "9" * 30, "cursor:"),
        ("evaluations?agent_id=a%00", "agent_id: must not hold a NUL"),
        ("evaluations?latest_per_session=maybe", "latest_per_session:"),
        ("evaluations/aggregate?bucket=month", "bucket: should be"),
        ("evaluations/aggregate?bucket=minute&ts_from=2026-01-01&ts_to=2026-02-01", "the limit is 1,500"),
        ("evaluation-jobs?status=done", "status: should be"),
        ("sessions/a%00/export", "session_id: must not hold a NUL"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_query_is_400_and_names_the_parameter(scored, query, named):
    response = scored.get(f"/v1/{query}")
    assert response.status_code == 400
    assert named in response.json()["error"]
    assert response.json()["request_id"] == response.headers["x-request-id"]


def test_pages_join_up_and_the_last_has_no_cursor(scored):
    everything = scored.evaluations()
    assert len(everything) == 4
    for limit in (1, 2, 3, 4, 99_999):
        assert scored.evaluations(limit=limit) == everything
    assert scored.read("/evaluations", limit=4)["next_cursor"] is None


def test_the_aggregate_has_exact_statistics_and_empty_buckets(scored):
    def bucket(hour, done=0, error=0, **scores):
        counts = {"done": done, "error": error, "timeout": 0, "total": done + error}
        return {
            "ts": f"2026-03-01T{hour}:00:00Z",
            **counts,
            "scores": scores,
            "score_counts": dict.fromkeys(scores, 2),
        }

    assert scored.read(
        "/evaluations/aggregate", time_field="started_at", bucket="hour", featured_keys="cost,none"
    ) == {
        "total": 4,
        "sessions": 3,
        "status_counts": {"done": 3, "error": 1, "timeout": 0},
        "evaluators": {"default": {"done": 3, "error": 1, "timeout": 0}},
        "category_stats": [{"key": "cost", "count": 1, "values": {"high": 1}}],
        "score_stats": [
            {"key": "cost", "count": 2, "avg": 5.5, "min": 2, "max": 9, "p50": 5.5},
            {"key": "tone", "count": 3, "avg": pytest.approx(1.3 / 3), "min": 0.1, "max": 0.7, "p50": 0.5},
            {"key": "x:y", "count": 1, "avg": 1, "min": 1, "max": 1, "p50": 1},
        ],
        "timeline": {
            "bucket_unit": "hour",
            "buckets": [bucket(10, 3, cost=5.5), bucket(11), bucket(12, error=1)],
        },
    }


@pytest.mark.parametrize(
    ("span", "unit"),
    [({"hours": 1}, "minute"), ({"days": 1}, "hour"), ({"days": 30}, "day"), ({"days": 400}, "week")],
)
def test_the_automatic_bucket_follows_the_range(scored, span, unit):
    now = datetime.now(UTC)
    timeline = scored.read("/evaluations/aggregate", ts_from=now - timedelta(**span), ts_to=now)["timeline"]
    assert timeline["bucket_unit"] == unit
    assert sum(bucket["total"] for bucket in timeline["buckets"]) == 4
    assert (
        unit != "week" or datetime.fromisoformat(timeline["buckets"][0]["ts"]).strftime("%a %H") == "Mon 00"
    )


def test_a_range_of_decades_shrinks_to_the_data(scored):
    buckets = scored.read("/evaluations/aggregate", ts_from="1970-01-01", ts_to="2900-01-01")["timeline"][
        "buckets"
    ]
    assert sum(bucket["total"] for bucket in buckets) == 4
    assert len(buckets) < 10


def test_environments_are_those_that_have_an_evaluation(scored):
    scored.add(event("agent_start", session_id="open", environment="unscored"))
    assert scored.read("/evaluations/environments") == ["dev", "prod"]


def test_extreme_scores_do_not_break_the_statistics(api, evaluator):
    largest = 1.7976931348623157e308
    evaluator.on_post = {"status": "done", "scores": {"huge": largest, "tiny": 5e-324, "too_big": 10**400}}
    api.add_run("s1")
    api.add_run("s2")
    assert api.evaluated(2)[0]["scores"]["too_big"] == 10**400
    stats = api.read("/evaluations/aggregate")["score_stats"]
    assert [(stat["avg"], stat["p50"]) for stat in stats] == [(largest, largest), (5e-324, 5e-324)]


def test_jobs_are_listed_by_status_and_in_pages(api, evaluator):
    gate = Gate()
    evaluator.on_post = lambda call: (
        gate(call) if call.json["session_id"] == "held" else pending(next_poll_secs=999)
    )
    for name in ("held", "p1", "p2"):
        api.add_run(name)
    eventually(lambda: len(api.jobs(status="polling")) == 2)
    assert [job["session_id"] for job in api.jobs(status="pending")] == ["held"]
    assert sorted(job["session_id"] for job in api.jobs(limit=1)) == ["held", "p1", "p2"]
    gate.open()
