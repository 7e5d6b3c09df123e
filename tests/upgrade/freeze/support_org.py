"""The organisation `support`: its settings, its stored evaluators, and what its people made of their scores."""

import re
import uuid

from tests.support.api import Api, event, eventually
from tests.support.evaluator import Answer, Gate, done, pending
from tests.support.evaluators import grades
from tests.support.spans import chat, export
from tests.upgrade.freeze.access import ANALYST, cookie_from_link, new_link
from tests.upgrade.freeze.default_org import DAY, ROOTLESS
from tests.upgrade.freeze.release import FIXED_URL, WAIT_SECS, accepted, add_evaluator, start_backfill
from tests.upgrade.frozen import form_field, session_under_review

SETTINGS = {
    "name": "Support team",
    "retention_days": 1825,
    "redact": ["email", "card", "secret", r"ACCT-\d{8}"],
    "prices": {"made-up-model": {"input": 500, "output": 1500, "cache_read": 50}},
}
TOKENS = {name: f"made-up-token-of-{name}" for name in ("policy", "tone", "sampled", "refusing", "resting")}
CRITERIA = {
    "tone": "Was it polite?",
    "solved": {"question": "Was it solved?", "kind": "yes_no"},
    "topic": {"question": "What was it about?", "choices": ["Refund", "Other"]},
}
RUNS = 40
REVIEW_SIZE, REVIEW_ANSWERS = 30, 22
# A tool fails with this error in the runs whose numbers are multiples of this one.
TOOL_ERRORS = {
    "pay": ("card declined for order {}", 3),
    "lookup": ("no order {}", 10),
    "ship": ("HTTP 503", 13),
}


def run_number(session_id):
    return int(session_id.removeprefix("scored-"))


def is_solved(number):
    return number % TOOL_ERRORS["pay"][1] != 0


def run_events(number):
    """The same twenty tasks run under two releases. The first eight ids are also in use in `default`."""
    opening = {
        "release": f"1.{number // 20}",
        "task_id": f"task-{number % 20}",
        "user_id": f"customer-{number % 7}",
        "tags": {"plan": "pro" if number % 4 == 0 else "free"},
        "goal": f"Refund order {number} of ACCT-12345678 to pat@example.org",
    }
    usage = {"input_tokens": 100 + 9 * number, "output_tokens": 20, "cached_input_tokens": 10}
    steps = [("agent_start", opening), ("model_response", {"model": "made-up-model", **usage})]
    for tool, (error, every) in TOOL_ERRORS.items():
        if number % every == 0:
            call = {"tool_name": tool, "tool_call_id": tool}
            steps += [("tool_use", call), ("tool_result", {**call, "error": error.format(number)})]
    steps.append(("agent_end", {"outcome": "success" if is_solved(number) else "failed"}))
    start = DAY * (number // 10) + 3700 * (number % 10)
    return [
        event(kind, start + place, f"scored-{number}", agent_id="helpdesk", environment="prod", **fields)
        for place, (kind, fields) in enumerate(steps)
    ]


def long_run_events():
    """Its requests repeat enough to be stored in parts, and its calls make a loop."""
    system, messages, steps = "Answer politely. " * 70, [], [("agent_start", {})]
    for turn in range(3):
        messages = [*messages, {"role": "user", "content": f"Turn {turn}. " + "Where is it? " * 45}]
        call = {"tool_name": "track", "tool_call_id": f"c{turn}"}
        steps += [
            ("model_request", {"model": "unpriced-model", "system": system, "messages": messages}),
            ("model_response", {"model": "unpriced-model", "input_tokens": 900, "output_tokens": 9}),
            ("tool_use", {**call, "input": {"order": 7}}),
            ("tool_result", {**call, "output": "unknown"}),
        ]
    return [
        event(kind, at, "long", **fields) for at, (kind, fields) in enumerate([*steps, ("agent_end", {})])
    ]


def judges_reply(call):
    number = int(re.search(rb"Refund order (\d+)", call.body)[1])
    topic = "Refund" if number % 5 else "Other"
    return grades(tone=1 + number % 5, solved="Yes" if is_solved(number) else "No", topic=topic)


class SupportOrg:
    def __init__(self, release, cleanup):
        self.release, self.replies = release, release.replies_by_name
        self.query = cleanup.enter_context(release.query.new_org("support", **SETTINGS))
        self.key = self.query.headers["Authorization"].removeprefix("Bearer ")
        self.ingest = cleanup.enter_context(Api(release.ingest.url, self.key))
        # Only the instance admin may give a URL that is outside `ALLOWED_URLS`.
        self.admin = cleanup.enter_context(Api(release.query.url))
        self.admin.headers["X-Runscore-Org"] = "support"
        self.policy_version, self.policy_replies = "v1", {}

    def _add_evaluator(self, name, reply, **settings):
        self.replies[name] = reply
        add_evaluator(self.admin, name, TOKENS.get(name), **settings)

    def _policy_reply(self, call):
        session_id = call.json["session_id"]
        if reply := self.policy_replies.get(session_id):
            return reply(call) if callable(reply) else reply
        number = run_number(session_id) if session_id.startswith("scored-") else 0
        risk = (number % 9 + (4 if self.policy_version == "v2" else 3)) / 16
        reasoning = {"risk": "It wrote to pat@example.org."}
        return done(risk=risk, kind="refund") | {
            "reasoning": reasoning,
            "evaluator_version": self.policy_version,
        }

    def score_runs(self):
        declared = {"scores": {"risk": {"lower_is_better": True, "low": 0, "high": 1, "amber": 0.6}}}
        self.release.fixed_server.on_config = lambda call: declared if "policy" in call.path else {}
        helpdesk = {"agent_id": ["helpdesk"]}
        judge = {"model": "gpt-4o-mini", "criteria": CRITERIA, "hide": ["outcome"]}
        limits = {"max_concurrency": 2, "max_per_minute": 6000, "transcript": "folded"}
        self._add_evaluator("policy", self._policy_reply)
        self._add_evaluator("tone", judges_reply, judge=judge, filters=helpdesk, settle_secs=0)
        self._add_evaluator(
            "sampled", done(depth=7), filters={"environment": ["prod"]}, sample_rate=0.25, **limits
        )
        self._add_evaluator("retired", done(speed=0.5), filters={"tool": ["ship"]})

        self.ingest.add(*(one for number in range(RUNS) for one in run_events(number)), *long_run_events())
        self.ingest.add_run("erased")
        for name, results in {"policy": RUNS + 2, "tone": RUNS, "retired": 4}.items():
            self.query.evaluated(results, evaluator=name)
        eventually(lambda: not self.query.jobs())

        self.policy_version = "v2"
        backfill = start_backfill(self.query, evaluator="policy", user_id="customer-0")
        eventually(lambda: self.query.read(backfill)["status"] == "done")
        accepted(self.query.delete("/v1/sessions/erased"))

    def define_measures_and_dashboards(self):
        """Returns the webhook that the dashboards' alerts wait to be delivered to."""
        query, url = self.query, f"{FIXED_URL}/alerts/support"
        webhook = {
            "url": url,
            "secret": accepted(self.admin.post("/v1/webhooks", json={"url": url}))["secret"],
        }
        eventually(lambda: self.release.count("evaluators WHERE declared_scores::text LIKE '%risk%'"))
        accepted(query.patch("/v1/measures/policy/risk", json={"green": 0.1}))
        accepted(query.put("/v1/measures/sampled/depth", json={"low": 0, "high": 10, "green": 8, "amber": 4}))
        definitions = {
            "Policy": {
                "filters": {"evaluator": ["policy"], "tag": ["plan:pro"], "window": "all"},
                "display": {
                    "featured_keys": ["policy/risk"],
                    "scores": {"policy/risk": {"lower_is_better": True, "green": 0.1, "amber": 0.2}},
                },
                "alerts": ["threshold"],
            },
            "Everything": {
                "filters": {"window": "all", "status": ["done"]},
                "display": {"thresholds": {"green": 0.9, "amber": 0.6}, "latest_per_session": False},
            },
            "Recent": {"filters": {"window": "30d"}, "alerts": ["regression", "failures"]},
            "Retired": {"filters": {"evaluator": ["retired"], "window": "all"}},
        }
        for name, definition in definitions.items():
            accepted(query.post("/v1/dashboards", json={"name": name, "definition": definition}))
        eventually(lambda: query.read("/v1/alerts")["alerts"])
        accepted(query.delete("/v1/evaluators/retired"))
        return webhook

    def settle_failure_groups(self):
        def groups():
            return {group["tool"]: group["id"] for group in self.query.read("/v1/failures")["groups"]}

        eventually(lambda: "track" in groups())
        for tool, state in {"lookup": "resolved", "ship": "muted"}.items():
            accepted(self.query.patch(f"/v1/failures/{groups()[tool]}", json={"state": state}))

    def leave_a_review_under_way(self):
        """The analyst answers most runs, skips one and has one open. Returns where the review stands."""
        cookie = cookie_from_link(self.query.url, new_link(self.admin, email=ANALYST))
        with Api(self.query.url, None) as browser:
            browser.cookies.set(f"runscore_{browser.base_url.port}", cookie)
            form = {"key": "solved", "score": "tone/solved", "size": REVIEW_SIZE, "nonce": uuid.uuid4().hex}
            form["csrf"] = form_field(browser.get("/support/review").text, "csrf")
            started = browser.post("/support/review", data=form, follow_redirects=True)
            path, page = started.url.path, started.text
            for turn in range(REVIEW_ANSWERS + 1):
                number = run_number(session_under_review(page))
                said = "skip" if turn == 5 else "y" if is_solved(number) != (turn % 8 == 0) else "n"
                answer = {"csrf": form["csrf"], "place": form_field(page, "place"), "said": said}
                page = browser.post(path, data=answer, follow_redirects=True).text
        progress = {
            "answered": REVIEW_ANSWERS,
            "size": REVIEW_SIZE,
            "open_session": session_under_review(page),
        }
        return {"path": path, "cookie": cookie, **progress}

    def add_labels(self):
        drawn = self.query.read("/v1/labels", random=True)["labels"][0]
        from_a_slice = {"random": True, "slice": {"release": "1.1"}}
        labels = [
            # This replaces a drawn answer, which stays in the corrected rate.
            {key: drawn[key] for key in ("session_id", "key", "author")} | {"value": not drawn["value"]},
            {
                "session_id": "scored-1",
                "key": "thumbs",
                "value": False,
                "source": "user",
                "author": "customer-1",
            },
            {
                "session_id": "scored-2",
                "key": "reason",
                "value": "too slow",
                "comment": "Ask pat@example.org",
            },
            {"session_id": "yet-to-come", "key": "grade", "value": 2},
            *(
                {"session_id": f"scored-{n}", "key": "grade", "value": 1 + n % 5, **from_a_slice}
                for n in range(20, 26)
            ),
        ]
        assert accepted(self.query.post("/v1/labels", json={"labels": labels}))["skipped"] == 0
        check = {"score": "policy/risk", "label": "grade", "threshold": 0.4, "label_threshold": 4}
        accepted(self.query.put("/v1/agreement", json=check))

    def leave_calls_in_flight(self):
        """Leaves failures to recover, a paused evaluator's backfill, a poll, and two open calls."""
        self._add_evaluator("refusing", Answer(status=401), filters={"agent_id": ["refused"]})
        for name in ("refused-0", "refused-1"):
            self.ingest.add_run(name, agent_id="refused")
        self.query.evaluated(2, evaluator="refusing")
        self.query.evaluated(4, agent_id="refused")

        self._add_evaluator("resting", done(), filters={"tag": ["plan:pro"]}, paused=True)
        start_backfill(self.query, evaluator="resting")

        self.policy_replies = {"polling": pending("remote/8", next_poll_secs=WAIT_SECS), "leased": Gate()}
        self.replies["tone"] = Gate()
        self.ingest.add_run("polling")
        self.ingest.add_run("leased", agent_id="helpdesk", goal="Refund order 99", tags={"plan": "pro"})
        eventually(lambda: self.query.jobs(status="polling"))
        eventually(
            lambda: (
                self.release.count("jobs WHERE evaluator IN ('policy', 'tone') AND lease_until > now()") == 2
            )
        )

    def store_with_no_scheduler(self):
        """The waiting end and the held trace have the ids of ones in `default`."""
        self.ingest.add_run("end-waiting")
        held = export(chat(2, 1, 1, 2, trace=ROOTLESS, tokens=21), service__name="traced")
        accepted(self.ingest.post("/v1/traces", json=held))
