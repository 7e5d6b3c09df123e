"""Freezes what a release stores: `python -m tests.upgrade.freeze`, run once from a checkout of that release.

It drives the release's own processes with simulated runs, and stops or kills them so that work of every kind is left
in flight. It writes `dump.sql` and `answers.json` to a folder named after the schema. SQL is used only to look.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_cli.local.programs import postgres_folders
from tests.support import running
from tests.support.api import ADMIN_KEY, Api, event, eventually, lines, session_path
from tests.support.evaluator import Answer, FakeEvaluator, Gate, done, in_turn, pending
from tests.support.servers import sql
from tests.support.spans import agent, chat, export, span
from tests.upgrade.frozen import HERE, WebhookReceiver

DAY = 24 * 3600
# Below the ports of the private servers and those that the system hands out, so that no other test takes it.
WEBHOOK_PORT = 11873
WEBHOOK = {"url": f"http://127.0.0.1:{WEBHOOK_PORT}/alerts", "secret": "made-up-webhook-secret"}
# Every wait must outlast the freeze, but a test that sets its clock to the freeze has to sit out the rest.
WAIT_SECS = 14
REQUEST_TIMEOUT_MS = 4000

SCORED = [f"scored-{number}" for number in range(8)]
BATCH = [f"batch-{number:02}" for number in range(70)]
AWKWARD_ID = "team/a,b ü%2F.*"
# As text, because no serialiser writes these escapes, digits and spaces. The two equal lines are two events.
AWKWARD_LINES = "".join(
    f'{{"timestamp":"2026-03-02T10:00:0{at}.000001Z","session_id":"{AWKWARD_ID}","agent_id":"a/b,c",{rest}}}\n'
    for at, rest in [
        (0, r'''"type":"agent_start","goal":"NUL \u0000, 'quotes'; a \\ and \u00e9 é 🙂"'''),
        (1, '"type":"note", "z": 123456789012345678901234567890, "a": 1.10, "e": 1E+2, "nan": NaN'),
        (2, '"type":"note"'),
        (2, '"type":"note"'),
        (3, '"type":"agent_end"'),
    ]
)

ROOTLESS, QUIET, PARTLY_PLACED = "a1" * 16, "b2" * 16, "c3" * 16
PLACED_SPANS = [
    agent(1, None, "tracer", 0, 9, trace=PARTLY_PLACED, session__id="otel-partly-placed"),
    chat(2, 1, 1, 2, trace=PARTLY_PLACED),
]
HELD_SPANS = [
    chat(2, 1, 1, 2, trace=ROOTLESS, tokens=11),
    chat(2, 1, 1, 2, trace=QUIET, tokens=12, session__id="otel-quiet"),
    chat(4, 3, 4, 5, trace=PARTLY_PLACED, tokens=13),
]
MISSING_SPANS = [
    agent(1, None, "tracer", 0, 9, trace=ROOTLESS, session__id="otel-rootless"),
    span(3, 1, 3, 6, trace=PARTLY_PLACED),
]


def traces(spans):
    return export(*spans, service__name="traced", service__version="2.0")


def accepted(response):
    assert response.is_success, response.text
    return response.json()


def stop(process):
    process.terminate()
    process.wait(60)


class Release:
    """The release's processes. Ingest and query are not told of the evaluator, and take the scheduler's word."""

    def __init__(self, folder, cleanup):
        self.database_url = cleanup.enter_context(PrivatePostgres(folder)).url
        self.settings = {
            "database_url": self.database_url,
            "nats_url": cleanup.enter_context(PrivateNats(folder)).url,
            "admin_key": ADMIN_KEY,
            "evaluator_poll_idle_secs": 0.1,
        }
        self.replies = {}
        self.evaluator = cleanup.enter_context(FakeEvaluator())
        self.evaluator.on_post = self._reply
        self.evaluator.on_poll = pending()
        self.receiver = cleanup.enter_context(WebhookReceiver(WEBHOOK_PORT))
        self.receiver.on_post = Answer(status=503)
        self.commands = running.Commands(folder)
        cleanup.callback(self.commands.stop_all)
        self.commands.run("migrate", **self.settings).check_returncode()
        self.ingest_process, query_process = self.commands.serve("ingest", "query", **self.settings)
        self.ingest = cleanup.enter_context(Api(self.ingest_process.url))
        self.query = cleanup.enter_context(Api(query_process.url))

    def _reply(self, call):
        reply = self.replies.get(call.json["session_id"], done(quality=0.5))
        return reply(call) if callable(reply) else reply

    def serve(self, name, **settings):
        settings = {**self.settings, "evaluator_endpoint": self.evaluator.url, **settings}
        return self.commands.serve(name, **settings)[0]

    def value(self, statement):
        return sql(self.database_url, statement)[0][0]

    def posted(self):
        return {call.json["session_id"] for call in self.evaluator.posts}

    def backfill(self, **filters):
        return f"/v1/backfills/{accepted(self.query.post('/v1/backfills', json=filters))['id']}"


def store_history_with_no_evaluator(release):
    scheduler = release.serve("scheduler", evaluator_endpoint="")
    eventually(lambda: release.value("SELECT count(*) FROM evaluator"))
    release.ingest.add_run("history-ended")
    release.ingest.add(event("agent_start", 0, "history-open"))
    release.ingest.add(*(event("agent_end", -DAY, name, environment="old") for name in BATCH))
    stop(scheduler)


def detailed_run(number, name):
    """Spread over four days, so that some days' tallies stay whole when another's go stale."""
    start = DAY * (1 + number % 4) + 3600 * number
    where = {"environment": "prod" if number < 6 else "staging"}
    usage = {"input_tokens": 100 + number, "output_tokens": 20, "context_window": 1000}
    return [
        event("agent_start", start, name, release=f"1.{number % 2}", goal=f"Refund order {number}", **where),
        event("model_response", start + 1, name, model="made-up-model", **usage, **where),
        event("agent_end", start + 9, name, outcome="success", **where),
    ]


def score_runs(release):
    ingest, query = release.ingest, release.query
    for number, name in enumerate(SCORED):
        release.replies[name] = {
            **done(tone=0.1 + number / 27, cost=3.5 * number - 1, passed=number > 2, label="terse"),
            "reasoning": {"tone": f"Event {number} is curt."},
            "summary": "A simulated refund.",
            "evaluator_version": f"v{1 + number // 4}",
        }
        ingest.add(*detailed_run(number, name))
    release.replies |= {
        AWKWARD_ID: done(**{"a/b": 1, "big": 10**30, "nothing": None, "nested": {"list": [1, "é"]}}),
        "error": Answer({"error": "the transcript was refused"}, 400),
        "timeout": pending("never-ready"),
        "retried": in_turn(Answer(status=503), done(quality=0.25)),
        "twice": in_turn(done(quality=0.2), done(quality=0.9)),
    }
    accepted(ingest.post("/events", content=AWKWARD_LINES))
    accepted(ingest.post("/v1/traces", json=traces(PLACED_SPANS)))
    ingest.add(
        event("agent_start", 0, "team"),
        event("agent_start", 1, "team", agent_id="researcher", parent_id="bot"),
        event("tool_use", 2, "team", agent_id="researcher", tool_name="search", tool_call_id="c1"),
        event("tool_result", 3, "team", agent_id="researcher", tool_call_id="c1", error="no match"),
        event("hook_triggered", 4, "team", hook_name="guard", trigger_event="tool_result"),
        event("error", 5, "team", error_type="LookupError", message="nothing was found"),
        event("agent_end", 6, "team"),
        event("agent_end", 7, "team", agent_id="researcher"),
    )
    ingest.add(event("agent_start", 0, "went-idle"))
    plain = ["error", "timeout", "retried", "twice", "resumed", "late", "relabelled", "asked-again"]
    for name in plain:
        ingest.add_run(name)
    for name in [*SCORED, *plain, AWKWARD_ID, "otel-partly-placed", "team", "went-idle"]:
        query.result(name)

    accepted(query.re_evaluate("twice"))
    query.evaluated(2, session_id="twice")
    finished = release.backfill(environment="staging")
    eventually(lambda: query.read(finished)["status"] == "done")


def make_keys(query):
    def make(name, *permissions, **fields):
        request = {"name": name, "permissions": permissions, "key": secrets[name], **fields}
        return accepted(query.post("/v1/keys", json=request))["id"]

    names = ("reader", "writer", "expiring", "expired", "disabled", "replaced")
    secrets = {name: f"made-up-secret-of-the-{name}-key-0001" for name in names}
    make("reader", "events:read", "evaluations:read", "dashboards:read")
    make("writer", "events:add")
    make("expiring", "evaluations:read", expires_at="2099-01-01T00:00:00Z")
    make("expired", "evaluations:read", expires_at=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    accepted(query.post(f"/v1/keys/{make('disabled', 'evaluations:read')}/disable"))
    renewal = accepted(query.post(f"/v1/keys/{make('replaced', 'evaluations:read')}/regenerate"))
    return {"admin": ADMIN_KEY, **secrets, "regenerated": renewal["key"]}


def sign_in(url, key):
    with Api(url, key) as reader, Api(url, None) as browser:
        used, unused = (accepted(reader.post("/v1/auth/sign-in-link"))["path"] for _ in range(2))
        (cookie,) = browser.get(used).cookies.values()
    return {"cookie": cookie, "link": unused}


def leave_jobs_in_flight(release, dispatcher):
    ingest, query = release.ingest, release.query
    release.replies |= {
        "retrying": Answer(status=503, headers={"Retry-After": WAIT_SECS}),
        "polling": pending("remote/7 ü", next_poll_secs=WAIT_SECS),
        "leased": Gate(),
        BATCH[1]: Answer(status=400),
        BATCH[2]: Gate(),
    }
    for name in ("retrying", "polling", "leased"):
        ingest.add_run(name)
    release.backfill(environment="old")
    eventually(lambda: {"leased", BATCH[2]} <= release.posted())
    eventually(lambda: query.jobs(status="polling") and query.read("/v1/status")["backlog"]["retrying"])
    dispatcher.kill()
    dispatcher.wait()

    ingest.add_run("never-tried")
    accepted(query.re_evaluate("asked-again"))
    eventually(lambda: query.jobs(session_id="never-tried"))
    eventually(lambda: release.value("SELECT count(*) FROM jobs WHERE backfill_id IS NOT NULL") == 64)
    eventually(lambda: not release.value("SELECT count(*) FROM stale_days"))


def raise_an_alert(release):
    definition = {
        "filters": {"environment": ["prod"], "window": "all"},
        "display": {"featured_keys": ["tone"], "scores": {"cost": {"lower_is_better": True, "green": 2}}},
        "alerts": ["threshold"],
        "of_the_client": {"kept": [1, None]},
    }
    board = {"name": "Production", "description": "Simulated runs", "definition": definition}
    accepted(release.query.post("/v1/dashboards", json=board))
    # Not while it is being sent, which would put the next try half a minute off.
    refused = "SELECT count(*) FROM webhooks WHERE attempts > 0 AND next_attempt_at < now() + interval '10 s'"
    eventually(lambda: release.value(refused))


def store_with_no_scheduler(release):
    ingest = release.ingest
    ingest.add_run("end-waiting")
    ingest.add(
        event("agent_start", 0, "open"),
        event("agent_start", 0, "delegating"),
        event("agent_start", 1, "delegating", agent_id="researcher", parent_id="bot"),
        *(event("human_input", 60, name) for name in ("resumed", "retrying", "polling")),
        event("tool_use", 0.5, "late", tool_name="lookup"),
        # This moves an evaluation to another environment, so the tallies of its days are wrong as well as stale.
        event("agent_start", -5, "relabelled", agent_id="planner", environment="canary", release="0.9"),
    )
    accepted(ingest.post("/v1/traces", json=traces(HELD_SPANS)))
    accepted(release.query.post(f"{release.backfill(session_id='history-ended')}/cancel"))


def check_the_state(release):
    """A freeze that lost a race must not be written."""
    counts = {
        "jobs WHERE attempt_count = 0 AND backfill_id IS NULL": 2,
        "jobs WHERE session_id = 'retrying' AND failures_in_a_row = 1 AND next_attempt_at > now()": 1,
        "jobs WHERE session_id = 'polling' AND lease_until IS NULL AND next_attempt_at > now()": 1,
        f"jobs WHERE session_id IN ('leased', '{BATCH[2]}') AND lease_until > now()": 2,
        "jobs WHERE attempt_count > 0": 4,
        "backfill_items": 4,
        "sessions WHERE end_waiting": 1,
        "spans": len(HELD_SPANS),
        "(SELECT DISTINCT time_field, day FROM stale_days) AS days": 2,
        "(SELECT DISTINCT ts FROM tallies WHERE time_field = 'started_at' AND NOT by_hour) AS days": 6,
        "alerts": 1,
        "webhooks WHERE next_attempt_at < now() + interval '10 s'": 1,
        "sign_ins": 2,
    }
    for rows, wanted in counts.items():
        found = release.value(f"SELECT count(*) FROM {rows}")
        assert found == wanted, f"{found} and not {wanted} of {rows}"


FILTERS = {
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
        "by=evaluator_version&baseline=v1&candidate=v2",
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
)
PLAIN = ("evaluations/environments", "evaluations/score_keys", "backfills", "dashboards", "alerts", "keys")


def paths_to_ask(query):
    for route, filters in FILTERS.items():
        yield from (f"{route}?{one}".rstrip("?") for one in filters)
    for route in PAGED:
        yield f"/v1/{route}?limit=3"
        cursor = query.read(f"/v1/{route}", limit=3)["next_cursor"]
        yield f"/v1/{route}?{urlencode({'limit': 3, 'cursor': cursor})}"
    yield from (f"/v1/events/{facet}s" for facet in FACETS)
    yield from (f"/v1/{route}" for route in PLAIN)
    for kind in ("backfills", "dashboards"):
        yield from (f"/v1/{kind}/{row['id']}" for row in query.read(f"/v1/{kind}")[kind])
    names = [row["session_id"] for row in query.sessions() if row["session_id"] not in BATCH[3:]]
    for name in [*names, "otel-rootless", "otel-quiet"]:
        yield from (session_path(name), session_path(name, "/export"))


def ask(query, path, keys, key="admin"):
    response = query.get(path, headers={"Authorization": f"Bearer {keys[key]}"})
    answer = {"path": path, "key": key, "status": response.status_code}
    assert response.status_code in (200, 401, 403, 404), (path, response.text)
    if response.is_success and path.endswith("/export"):
        return {**answer, "text": response.content.decode()}
    body = response.json()
    # Neither a refusal's wording nor the list of all permissions is stored, so a later release may change them.
    if response.is_error:
        del body["error"], body["request_id"]
    elif path == "/v1/keys":
        del next(row for row in body if row["name"] == "admin")["permissions"]
    return {**answer, "body": body}


def take_answers(query, keys):
    answers = [ask(query, path, keys) for path in paths_to_ask(query)]
    for key in sorted(keys.keys() - {"admin"}):
        answers += [
            ask(query, path, keys, key) for path in ("/v1/auth/introspect", "/v1/evaluations/score_keys")
        ]
    return answers


def dump(database_url):
    folders = postgres_folders()
    flags = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "--encoding=UTF8"]
    script = subprocess.check_output([folders[max(folders)] / "pg_dump", *flags, database_url]).decode()
    # Only psql knows the first two, and only PostgreSQL 17 and later the third.
    return re.sub(r"(?m)^(\\restrict|\\unrestrict|SET transaction_timeout) .*\n", "", script).rstrip() + "\n"


def as_json(head, answers):
    """One answer a line, which keeps the file small and lets grep find one."""
    rows = ",\n".join(f"    {json.dumps(answer, separators=(',', ':'))}" for answer in answers)
    return json.dumps({**head, "answers": ["ROWS"]}, indent=2).replace('    "ROWS"', rows) + "\n"


def freeze(release):
    query = release.query
    folder = HERE / release.value("SELECT version_num FROM alembic_version")
    if folder.exists():
        sys.exit(f"{folder} exists, and what a release stored never changes")
    keys = make_keys(query)
    store_history_with_no_evaluator(release)

    release.evaluator.on_config = {"inactivity_timeout_secs": 1}
    scheduler = release.serve(
        "scheduler",
        evaluator_config_refresh_secs=0.2,
        alert_check_secs=0.2,
        alert_webhook_urls=WEBHOOK["url"],
        alert_webhook_secret=WEBHOOK["secret"],
    )
    dispatcher = release.serve("dispatcher", evaluator_max_poll_duration_secs=1)
    eventually(lambda: release.value("SELECT inactivity_timeout_secs FROM evaluator"))
    score_runs(release)
    release.evaluator.on_config = {}
    eventually(lambda: not release.value("SELECT inactivity_timeout_secs FROM evaluator"))
    stop(dispatcher)

    # Of three slots a backfill gets one, so it takes its sessions in order and stops at the first that is held.
    slots = {"evaluator_workers": 1, "evaluator_claim_batch": 3}
    dispatcher = release.serve("dispatcher", evaluator_request_timeout_ms=REQUEST_TIMEOUT_MS, **slots)
    leave_jobs_in_flight(release, dispatcher)
    raise_an_alert(release)
    stop(scheduler)
    store_with_no_scheduler(release)
    stop(release.ingest_process)

    secrets = {"keys": keys, **sign_in(query.url, keys["reader"]), "webhook": WEBHOOK}
    answers = take_answers(query, keys)
    frozen_at = release.value("SELECT now()")
    check_the_state(release)
    head = {
        "about": "Simulated runs and made-up secrets, written by tests/upgrade/freeze.py.",
        "frozen_at": frozen_at.isoformat(),
        "secrets": secrets,
        "to_send": {
            "stored_events": AWKWARD_LINES + lines(*detailed_run(0, SCORED[0])).decode(),
            "stored_spans": traces(PLACED_SPANS),
            "missing_spans": traces(MISSING_SPANS),
        },
    }
    script = dump(release.database_url)
    folder.mkdir()
    (folder / "dump.sql").write_bytes(
        f"-- Simulated runs, written by tests/upgrade/freeze.py.\n{script}".encode()
    )
    (folder / "answers.json").write_text(as_json(head, answers))
    print(f"Wrote {folder}, with {len(answers)} answers.")


if __name__ == "__main__":
    running.forget_own_settings()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        freeze(Release(Path(scratch), stack))
