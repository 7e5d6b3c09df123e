"""What the release's API is asked, and which parts of its answers are kept."""

from urllib.parse import urlencode

from tests.support.api import session_path
from tests.upgrade.freeze.default_org import AWKWARD_ID, BATCH
from tests.upgrade.frozen import headers_for

DEFAULT_QUERIES = {
    "/v1/sessions": [
        "limit=200",
        *(f"evaluation_state={state}" for state in ("no_evaluator", "open", "evaluating", "stale")),
        "evaluation_state=queued&environment=dev",
        "evaluation_state=queued&limit=8",
        "evaluation_state=evaluated",
        "environment=staging,canary",
        "release=1.1&agent_id=bot",
        urlencode({"agent_id": "a/b,c"}),
        "status=error,timeout",
        "evaluator_version=v2",
        "score_filters=quality:..0.21&evaluated=latest",
        "score_filters=quality:..0.21&evaluated=any",
        "ts_from=2026-03-03T00:00:00Z&ts_to=2026-03-04T00:00:00Z",
    ],
    "/v1/evaluations": [
        "limit=200",
        "status=error,timeout",
        "session_id=twice",
        "session_id=twice&latest_per_session=true",
        urlencode({"session_id": AWKWARD_ID}),
        "environment=canary&agent_id=planner&release=0.9",
        "evaluator_version=v1",
        "score_filters=tone:0.15..0.3,cost:..14",
        "time_field=started_at&ts_from=2026-03-05T00:00:00Z",
    ],
    "/v1/evaluations/aggregate": [
        "",
        "latest_per_session=true",
        *(f"environment={name}&bucket=hour" for name in ("prod", "dev", "canary")),
        "time_field=started_at&bucket=day",
        "time_field=started_at&bucket=day&latest_per_session=true",
        "time_field=started_at&bucket=day&environment=dev",
        "time_field=started_at&bucket=day&environment=canary,staging",
        "time_field=started_at&bucket=6h&ts_from=2026-03-02T10:30:00Z&ts_to=2026-03-04T12:30:00Z",
        "release=1.0&featured_keys=cost",
    ],
    "/v1/evaluations/compare": [
        "by=release&baseline=1.0&candidate=1.1&lower_is_better=cost",
        "by=time&time_field=started_at&baseline=2026-03-01..2026-03-04&candidate=2026-03-04..2026-03-08",
    ],
    "/v1/evaluation-jobs": ["limit=500", "status=polling", "session_id=leased,retrying"],
    "/v1/events": [
        "order=asc&limit=1000",
        "errored=true",
        "agent_id=researcher",
        "environment=staging&event_type=model_response",
        "search=REFUND&search_exclude=staging",
        "ts_from=2026-03-05T00:00:00Z",
    ],
    "/v1/events/summary": ["session_id=team,scored-0,otel-partly-placed", "error_type=LookupError"],
    "/v1/events/error_summary": ["", "agent_id=researcher"],
    "/v1/events/feed": ["", "cursor=0&limit=4"],
    "/v1/orgs": [""],
    "/v1/orgs/default": [""],
}
SUPPORT_QUERIES = {
    "/v1/orgs/support": [""],
    "/v1/sessions": [
        "limit=200",
        "limit=3&sort=-run/cost_usd",
        "limit=3&sort=policy/risk",
        "limit=3&evaluator=sampled&evaluated=latest",
        "limit=3&evaluation_state=queued&evaluator=resting",
        "limit=3&tag=plan:pro&tool=pay",
        "limit=3&user_id=customer-3",
        "limit=3&category=tone/topic:Refund",
        "limit=3&score_filters=label/solved:..0",
        "limit=3&search=order 17",
    ],
    "/v1/evaluations": [
        "limit=200",
        "evaluator=retired",
        "evaluator_version=v2",
        "session_id=scored-0&latest_per_session=true",
    ],
    "/v1/evaluations/aggregate": [
        "",
        "latest_per_session=true",
        *(f"evaluator={name}" for name in ("policy", "tone", "sampled", "retired")),
        "evaluator=policy&evaluator_version=v1",
        "time_field=started_at&bucket=day&tag=plan:pro",
        "time_field=started_at&bucket=day&featured_keys=run/cost_usd,label/solved",
    ],
    "/v1/evaluations/compare": [
        "by=release&baseline=1.0&candidate=1.1&featured_keys=policy/risk,tone/solved",
        "by=release&baseline=1.0&candidate=1.1&featured_keys=tone/tone&measures=run/cost_usd",
    ],
    "/v1/breakdown": [
        f"by={by}&measures=policy/risk,tone/solved,run/cost_usd"
        for by in ("release", "tag:plan", "tool", "user_id", "failure", "score:tone/topic")
    ],
    "/v1/explain": ["measure=tone/solved"],
    "/v1/failures": ["", *(f"state={state}" for state in ("open", "resolved", "muted")), "release=1.1"],
    "/v1/labels": ["limit=200", "random=true&limit=200", "source=user"],
    "/v1/agreement": ["score=tone/solved", "score=tone/solved&random=true", "score=policy/risk"],
    "/v1/evaluation-jobs": ["limit=500"],
    "/v1/events": ["errored=true", "session_id=scored-0&order=asc"],
}
PAGED = ("sessions", "evaluations", "evaluation-jobs", "events", "events/summary")
FACETS = (
    "environment",
    "agent_id",
    "event_type",
    "model",
    "tool_name",
    "hook_name",
    "error_type",
    "trigger_event",
    "release",
    "task_id",
    "user_id",
    "outcome",
    "tool",
    "tag",
    "failure",
    "evaluator",
    "evaluator_version",
)
PLAIN = (
    "evaluations/environments",
    "evaluations/score_keys",
    "backfills",
    "dashboards",
    "evaluators",
    "alerts",
    "keys",
    "users",
    "measures",
    "spend",
    "webhooks",
    "audit?limit=200",
)
# Each of these needs another permission, so together they show what a key or a member may do.
GUARDED = ("evaluations/score_keys", "events/environments", "webhooks", "audit?limit=1")

# No release stores these fields. They are wording, random draws, undocumented, or change as the clock goes on.
NOT_STORED = {
    "is_environments",
    "health",
    "longest_due_secs",
    "longest_polling_secs",
    "reasons",
    "sentence",
    "kappa_interval",
}


def paths_to_ask(query, queries, session_ids):
    for route, filters in queries.items():
        yield from (f"{route}?{one}".rstrip("?") for one in filters)
    for route in PAGED:
        yield f"/v1/{route}?limit=3"
        cursor = query.read(f"/v1/{route}", limit=3)["next_cursor"]
        yield f"/v1/{route}?{urlencode({'limit': 3, 'cursor': cursor})}"
    yield from (f"/v1/events/{facet}s" for facet in FACETS)
    yield from (f"/v1/{route}" for route in PLAIN)
    for kind, field in (("backfills", "id"), ("dashboards", "id"), ("evaluators", "name")):
        yield from (f"/v1/{kind}/{row[field]}" for row in query.read(f"/v1/{kind}")[kind])
    for session_id in session_ids:
        yield from (session_path(session_id), session_path(session_id, "/export"))


def stored_part(body):
    """Returns an answer's body without what a later release may rightly change."""
    if isinstance(body, list):
        return [stored_part(item) for item in body]
    if not isinstance(body, dict):
        return body
    left_out = set(NOT_STORED)
    # The bootstrap admin and the two larger permission sets gain the permissions that later releases add.
    if body.get("name") == "admin" or body.get("permission_set") in ("standard", "admin"):
        left_out.add("permissions")
    # A corrected rate's interval is drawn at random.
    if body.keys() >= {"rate", "labels"}:
        left_out.add("interval")
    # The release stores no kind for a label, and calls even a text a number.
    if str(body.get("name")).startswith("label/"):
        left_out.add("kind")
    # A finding's sessions can be written as filters in more than one way, and its interval is an approximation.
    if body.keys() >= {"rest_avg", "p_value"}:
        left_out |= {"filters", "interval"}
    return {name: stored_part(value) for name, value in body.items() if name not in left_out}


def ask(query, keys, question):
    response = query.get(question["path"], headers=headers_for(question, keys))
    answer = {**question, "status": response.status_code}
    assert response.status_code in (200, 401, 403, 404), (question, response.text)
    if response.is_success and "/export" in question["path"]:
        return {**answer, "text": response.content.decode()}
    body = stored_part(response.json())
    if response.is_error:
        del body["error"], body["request_id"]
    return {**answer, "body": body}


def questions(query, support_query, key_names, member_names):
    """Yields each question: a path, the name of the key or the member who asks, and perhaps an organisation."""
    in_default = [row["session_id"] for row in query.sessions() if row["session_id"] not in BATCH[3:]]
    for path in paths_to_ask(query, DEFAULT_QUERIES, [*in_default, "otel-rootless", "otel-quiet"]):
        yield {"path": path, "key": "admin"}

    in_support = [
        "scored-0",
        "scored-1",
        "scored-27",
        "long",
        "leased",
        "polling",
        "refused-0",
        "erased",
        "team",
    ]
    for path in paths_to_ask(support_query, SUPPORT_QUERIES, in_support):
        yield {"path": path, "key": "support"}
    yield {"path": session_path("long", "/export?transcript=folded"), "key": "support"}
    yield {"path": "/v1/sessions", "key": "support", "org": "default"}

    for name in sorted(key_names - {"admin"}):
        yield from ({"path": f"/v1/{route}", "key": name} for route in ("auth/introspect", GUARDED[0]))
    for name in member_names:
        for org in ("default", "support"):
            yield from ({"path": f"/v1/{route}", "key": name, "org": org} for route in GUARDED)
