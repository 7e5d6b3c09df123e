"""The sessions of the organisation `default`, which the environment's evaluator scores.

Every release's dump has these sessions in these states, so that one test can follow their work to its end.
"""

from tests.support.api import event, eventually, lines
from tests.support.evaluator import Answer, Gate, done, in_turn, pending
from tests.support.spans import agent, chat, export, span
from tests.upgrade.freeze.release import FIXED_URL, WAIT_SECS, accepted, add_evaluator, start_backfill

DAY = 24 * 3600
WEBHOOK = {"url": f"{FIXED_URL}/alerts/default", "secret": "made-up-webhook-secret"}
TOKENS = {"rules": "made-up-token-of-rules"}

SCORED = [f"scored-{number}" for number in range(8)]
BATCH = [f"batch-{number:02}" for number in range(70)]
AWKWARD_ID = "team/a,b ü%2F.*"
# These are written as text, because no serialiser writes such escapes, digits and spaces.
# The two equal lines are two events.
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


def store_history(release):
    """These sessions arrive while there is no evaluator."""
    release.ingest.add_run("history-ended")
    release.ingest.add(event("agent_start", 0, "history-open"))
    release.ingest.add(*(event("agent_end", -DAY, name, environment="old") for name in BATCH))


def configure(release):
    """A stored evaluator scores the production runs beside the environment's."""
    prices = {"made-up-model": {"input": 10, "output": 30}}
    accepted(release.query.patch("/v1/orgs/default", json={"prices": prices}))
    release.replies_by_name["rules"] = done(tone=1)
    add_evaluator(release.query, "rules", TOKENS["rules"], filters={"environment": ["prod"]})


def detailed_run(number, name):
    """The runs are spread over four days, so that some days' tallies stay whole when another's go stale."""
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
        query.evaluated(session_id=name, evaluator="default")
    query.evaluated(6, evaluator="rules")

    accepted(query.re_evaluate("twice"))
    query.evaluated(2, session_id="twice")
    finished = start_backfill(query, environment="staging")
    eventually(lambda: query.read(finished)["status"] == "done")


def leave_calls_in_flight(release):
    """Leaves a retry, a poll, an open call and a backfill. The dispatcher is killed after this."""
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
    start_backfill(query, environment="old")
    eventually(lambda: {"leased", BATCH[2]} <= {call.json["session_id"] for call in release.evaluator.posts})
    eventually(lambda: query.jobs(status="polling") and query.read("/v1/status")["backlog"]["retrying"])


def queue_jobs_with_no_dispatcher(release):
    release.ingest.add_run("never-tried")
    accepted(release.query.re_evaluate("asked-again"))
    eventually(lambda: release.query.jobs(session_id="never-tried"))


def raise_an_alert(release):
    definition = {
        "filters": {"environment": ["prod"], "window": "all"},
        "display": {"featured_keys": ["tone"], "scores": {"cost": {"lower_is_better": True, "green": 2}}},
        "alerts": ["threshold"],
        "of_the_client": {"kept": [1, None]},
    }
    board = {"name": "Production", "description": "Simulated runs", "definition": definition}
    accepted(release.query.post("/v1/dashboards", json=board))
    eventually(lambda: release.query.read("/v1/alerts")["alerts"])


def store_with_no_scheduler(release):
    ingest, query = release.ingest, release.query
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
    accepted(query.post(f"{start_backfill(query, session_id='history-ended')}/cancel"))


def requests_to_send():
    """Returns what a test sends after the upgrade: repeats of what is stored, and the parents of held spans."""
    return {
        "stored_events": AWKWARD_LINES + lines(*detailed_run(0, SCORED[0])).decode(),
        "stored_spans": traces(PLACED_SPANS),
        "missing_spans": traces(MISSING_SPANS),
    }
