"""The typed client, `runscore.Api`."""

import inspect
import json
import re
import sys
from datetime import timedelta

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import runscore
from runscore.api import (
    Api,
    ApiAccessError,
    ApiError,
    ApiNotFoundError,
    ApiUnavailableError,
    ApiUsageError,
    otlp,
)
from runscore_cli.local.server import free_port
from runscore_contracts.labels import NewLabel
from runscore_contracts.orgs import Price
from tests.support import spans
from tests.support.api import ADMIN_KEY, START, event, eventually
from tests.support.simulated import RUNS
from tests.support.tools import run

MEMBER = "ada@example.com"


class Recording(httpx.HTTPTransport):
    """Notes each request that succeeds, and the method of `Api` that was last looked up."""

    def __init__(self, url):
        super().__init__(verify=False)
        self.client, self.calls, self.method_name = Api(url, ADMIN_KEY, transport=self), [], None

    def __getattr__(self, name):
        self.method_name = name
        return getattr(self.client, name)

    def handle_request(self, request):
        response = super().handle_request(request)
        if response.is_success:
            self.calls.append((self.method_name, request))
        return response


def tour_runs(client, kinds):
    failing = event("tool_result", 1, "a", tool_name="pay", error="declined")
    starts = [event("agent_start", 0, name, release=name, goal="Pay") for name in "ab"]
    assert (
        client.send_events([*starts, failing, *(event("agent_end", 2, name) for name in "ab")]).accepted == 5
    )
    eventually(lambda: len(list(client.evaluations())) == 2)
    assert [one.payload["error"] for one in client.events(errored=True)] == ["declined"]
    assert [one.summary for one in client.event_summaries(errored=True)] == ["pay: declined"]
    assert len(client.event_feed(cursor=0).events) == 5
    assert client.error_summary(session_id="a").total == 1
    assert {kind: client.names_in_use(kind) for kind in kinds}["releases"] == ["a", "b"]
    assert [one.session_id for one in client.sessions(with_tool="pay")] == ["a"]
    assert client.session("b").release == "b"
    assert client.transcript("a").conversation.question == "Pay"
    assert json.loads(client.export_session("a", folded=True))["folded"]


def tour_reports(client):
    (score,) = client.score_keys()[:1]
    assert (client.metric_keys(), client.evaluated_environments()) == ([], ["dev"])
    assert client.aggregate(latest_per_session=True).sessions == 2
    assert client.compare(by="release", baseline="a", candidate="b").gate.outcome == "cannot_tell"
    assert {group.value for group in client.breakdown(by="release").groups} == {"a", "b"}
    assert client.explain(measure="run/errors").avg == 0.5
    assert client.spend().sessions == 2
    (group,) = eventually(lambda: list(client.failures()))
    assert client.change_failure(group.id, state="muted").state == "muted"
    assert client.add_labels([NewLabel(session_id="a", key=score, value=True)]).accepted == 1
    assert [label.value for label in client.labels()] == [True]
    assert client.agreement(score=score).pairs == 1
    assert client.save_agreement(score=score, label=score, threshold=0.7).threshold == 0.7
    assert client.delete_labels(key=score).deleted == 1
    assert client.define_measure(score, low=0, high=5).high == 5
    assert client.change_measure(score, green=4).high == 5
    assert [one.green for one in client.measures() if one.name == score] == [4]
    board = client.create_dashboard(name="Mine", definition={"own": 1})
    client.replace_dashboard(board.id, name="Ours", definition=board.definition)
    assert client.dashboard(board.id).definition.model_dump() == {"own": 1}
    assert client.dashboards() == [client.delete_dashboard(board.id)]
    assert client.define_measure("policy/tone", low=0, high=5).name == "policy/tone"
    assert client.alerts() == []


def tour_scoring(client, url):
    assert client.add_evaluator(name="own", url=url, token="secret", max_per_minute=9).has_token
    assert [one.session_id for one in client.try_evaluator(name="own", session_ids=["a"]).results] == ["a"]
    assert client.change_evaluator("own", paused=True, max_per_minute=None).has_token
    assert client.evaluator("own").max_per_minute is None
    assert [one.name for one in client.evaluators()] == [one.name for one in client.status().evaluators]
    assert client.re_evaluate("a", evaluator="own").status == "queued"
    assert [job.session_id for job in client.jobs(evaluator="own")] == ["a"]
    assert client.estimate_backfill(evaluator="own", ts_from=START - timedelta(days=1)).total == 2
    backfill = client.start_backfill(evaluator="own")
    assert client.resume_backfill(backfill.id).id == client.backfill(backfill.id).id == backfill.id
    assert client.cancel_backfill(backfill.id).status == "cancelled"
    assert [one.id for one in client.backfills()] == [backfill.id]
    assert client.add_evaluation(session_id="a", evaluator="posted", scores={"ok": 1}).trigger == "posted"
    assert client.add_evaluations([{"session_id": "a", "evaluator": "posted", "at_end": True}]).accepted == 1
    assert client.delete_evaluator("own").deleted == client.delete_session("a").deleted == 1
    assert client.prune(user_id="nobody", dry_run=True).remaining == 0
    assert client.send_otlp("traces", spans.as_protobuf(spans.chat(1, None)), is_protobuf=True).rejected == 0
    assert client.send_otlp("logs", b'{"resourceLogs": []}').rejected == 0


def tour_administration(client, mailbox, url):
    key = client.create_key(name="reader", permissions=["events:read"])
    assert client.regenerate_key(key.id).key != key.key
    assert client.key_descendants(key.id).keys == []
    assert client.disable_key(key.id).revoked_at == client.keys()[1].revoked_at
    assert client.introspect().org == client.who_am_i().memberships[0].org_slug == "default"
    assert client.member_defaults().permission_set in [one.name for one in client.permission_sets()]
    member = client.add_member(email=MEMBER)
    changed = client.replace_permissions(member.id, permission_set="admin")
    assert changed.permissions == client.member(member.id).permissions != member.permissions
    assert client.disable_member(member.id).disabled_at
    assert client.enable_member(member.id) in client.members()
    assert client.create_sign_in_link(MEMBER).path.startswith("/sign-in")
    assert client.request_code(MEMBER).ok
    with Api(client.url, client.exchange_code_for_token(MEMBER, mailbox.next_code())) as as_member:
        assert as_member.who_am_i().email == MEMBER
        kept, other = as_member.create_key(name="kept"), as_member.create_key(name="other")
    assert [one.id for one in client.member_keys(member.id).keys] == [kept.id, other.id]
    assert [one.id for one in client.remove_member(member.id, keep=[kept.id]).disabled_keys] == [other.id]
    assert client.log_out().ok
    assert client.create_organisation(slug="acme") in client.organisations()
    assert client.preview_organisation_change("acme", retention_days=9).retention_days == 9
    client.change_organisation("acme", prices={"m": Price(input="0.5", output=2)})
    assert (client.organisation("acme").retention_days, client.organisation("acme").prices["m"].input) == (
        None,
        0.5,
    )
    assert client.delete_organisation("acme").deleted == 1
    webhook = client.add_webhook(url=url)
    assert [one.id for one in client.webhooks()] == [webhook.id]
    assert client.delete_webhook(webhook.id).deleted == 1
    assert {entry.subject for entry in client.audit_entries(action="key.created")} == {
        "reader",
        "kept",
        "other",
    }


def test_every_route_has_a_method_that_works_and_takes_its_parameters(start, mailbox, second):
    server = start(**mailbox.settings)
    paths = server.read("/v1/openapi.json")["paths"]
    routes = {
        (verb.upper(), path): one for path in paths for verb, one in paths[path].items() if "/v1/" in path
    }
    client = Recording(server.url)
    tour_runs(client, [path.rpartition("/")[2] for path in paths if re.fullmatch(r"/v1/events/\w+s", path)])
    tour_reports(client)
    tour_scoring(client, second.url)
    tour_administration(client, mailbox, second.url)

    def route_for(request):
        candidates = [path for verb, path in routes if verb == request.method]
        matching = [
            path for path in candidates if re.fullmatch(re.sub("{.*?}", ".+", path), request.url.path)
        ]
        return request.method, min(matching, key=lambda path: (path.count("{"), -len(path)))

    called = {(name, route_for(request)) for name, request in client.calls}
    assert {route for _, route in called} == routes.keys()
    methods = {name for name in dir(Api) if not name.startswith("_")} - {"close", "request"}
    assert {name for name, _ in called} == methods
    for name, route in called:
        parameters = {one["name"] for one in routes[route].get("parameters", []) if one["in"] == "query"}
        # A dry run is a method of its own where its reply differs, and `folded` picks a transcript's form.
        assert (
            parameters - {"dry_run", "transcript"} <= inspect.signature(getattr(Api, name)).parameters.keys()
        ), name


def test_a_list_asks_for_each_page_only_when_the_loop_reaches_it(simulated_runs):
    client = Recording(simulated_runs.url)
    listing = client.sessions()
    assert client.calls == []
    rows = iter(listing)
    first = next(rows)
    assert len(client.calls) == 1
    assert sorted(one.session_id for one in [first, *rows]) == sorted(one.session_id for one in RUNS)
    assert len(client.calls) == len(list(listing.pages())) > 1
    assert list(listing.json_rows()) == simulated_runs.sessions()
    assert list(client.sessions(limit=201)) == list(listing)[:201]
    cursor = next(client.sessions(limit=5).pages()).next_cursor
    assert list(client.sessions(cursor=cursor, limit=2)) == list(listing)[5:7]


def test_an_id_may_hold_any_character(api):
    client = Api(api.url, ADMIN_KEY)
    ids = ["a/b", "a%2Fb", "../keys", "a?b=c#d", "a b+c,d;e", "東京 🗼", "...", "a\\b\n", "/", "a/export"]
    client.send_events(event("agent_start", 0, one) for one in ids)
    for one in ids:
        assert client.session(one).session_id == client.transcript(one).session_id == one
        assert [found.session_id for found in client.sessions(session_id=one)] == [one]
        assert client.re_evaluate(one).session_id == one
        assert client.delete_session(one).deleted == 1
    for one in [*ids, "", ".", "..", "\udc80"]:
        for ask in (client.session, client.evaluator, client.backfill, client.dashboard, client.disable_key):
            with pytest.raises(ApiNotFoundError):
                ask(one)


def test_a_measures_name_may_hold_any_character(start):
    client = Api(start("query").url, ADMIN_KEY)
    for name in ("policy/tone", "a b", "100%", "a?b#c", "東京", "a/../b", ".."):
        assert (
            client.define_measure(name, low=0, high=5).name
            == client.change_measure(name, green=4).name
            == name
        )


def test_each_kind_of_failure_has_its_error_and_an_empty_filter_never_widens_a_change(
    start, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    server = start("ingest", "query", evaluator_endpoint=None)
    client = Api(server.url, ADMIN_KEY)
    server.add_run()
    client.add_labels([{"session_id": "s1", "key": "k", "value": 1}])
    sender = Api(server.url, client.create_key(name="sender").key)
    for kind, status, words, fail in [
        (ApiUsageError, 400, "is not like helpfulness", lambda: list(client.sessions(score_filters="x"))),
        (ApiUsageError, 400, "session_id is empty", lambda: client.delete_labels(key="k", session_id=[])),
        (ApiUsageError, 400, "user_id is empty", lambda: client.prune(before="2999-01-01", user_id=None)),
        (ApiUsageError, 422, "release is empty", lambda: client.start_backfill(release=None)),
        (ApiUsageError, None, "must be like http", lambda: Api("localhost:80", ADMIN_KEY)),
        (ApiAccessError, 401, "key", lambda: Api(server.url, "wrong").status()),
        (ApiAccessError, 403, "evaluations:read", sender.status),
        (ApiAccessError, None, "RUNSCORE_KEY is not set", lambda: Api(server.url)),
        (ApiNotFoundError, 404, "no session has that id", lambda: client.session("s2")),
        (ApiUnavailableError, None, "cannot reach", Api(f"http://127.0.0.1:{free_port()}", "key").status),
        (ApiUnavailableError, None, "no Runscore is running here", Api),
        (ApiError, 409, "a key already has that name", lambda: client.create_key(name="sender")),
        (ApiError, 503, "no evaluator is set", lambda: client.re_evaluate("s1")),
    ]:
        with pytest.raises(ApiError, match=words) as caught:
            fail()
        assert (type(caught.value), caught.value.status) == (kind, status)
    assert len(list(client.labels(session_id=None))) == len(list(client.sessions())) == 1
    assert [one.line for one in client.send_events(b"not an event").errors] == [1]
    with pytest.raises(TypeError, match="relase"):
        client.sessions(relase="1")


def test_the_variables_say_where_and_as_whom(start, monkeypatch):
    server = start("query")
    server.new_org("acme").close()
    for name, value in {"URL": f"{server.url}/v1/", "KEY": f"{ADMIN_KEY}\n", "ORG": "acme"}.items():
        monkeypatch.setenv(f"RUNSCORE_{name}", value)
    assert runscore.Api().introspect().org == "acme"
    assert runscore.Api(org="default").introspect().org == "default"
    with pytest.raises(ApiAccessError):
        runscore.Api(key="").introspect()


def test_a_reply_may_have_fields_of_a_later_release_but_must_be_runscores():
    def answering(**reply):
        return Api(
            "http://127.0.0.1:1", "key", transport=httpx.MockTransport(lambda _: httpx.Response(200, **reply))
        )

    assert answering(json={"state": "muted", "until": 1}).change_failure("f", state="muted").state == "muted"
    with pytest.raises(ApiError, match="cannot be read at state"):
        answering(json={}).change_failure("f", state="muted")
    with pytest.raises(ApiError, match="is RUNSCORE_URL right"):
        answering(html="<p>Welcome</p>").status()


@pytest.mark.parametrize(("rejected", "message"), [(0, ""), (0, "a warning"), (1, "é"), (70_000, "why" * 99)])
def test_otlps_replies_are_read_as_protobuf_writes_them(rejected, message):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": rejected, "error_message": message})
    response = httpx.Response(200, content=reply.SerializeToString(), headers={"Content-Type": otlp.PROTOBUF})
    assert otlp.read_export_receipt(response) == (rejected, message, [])
    assert otlp.read_status_message(Status(code=3, message=message).SerializeToString()) == (message or None)


def test_importing_the_package_does_not_load_the_client():
    loaded = run(sys.executable, "-c", "import sys, runscore; print(*sys.modules)").split()
    assert not {"runscore.api", "pydantic", "typer"} & set(loaded)


def test_a_type_checker_knows_the_keywords_and_the_replies(tmp_path):
    program = """
import runscore
api = runscore.Api()
count: int = next(iter(api.sessions(release=["1"], limit=5))).event_count
api.change_evaluator("own", paused=True).health.verdict
api.sessions(relase=["1"])  # type: ignore[call-arg]
api.sessions(limit="5")  # type: ignore[arg-type]
api.compare(by="release")  # type: ignore[call-arg]
api.session("s1").nothing  # type: ignore[attr-defined]
"""
    # With --strict, an `ignore` that silences nothing is an error.
    run(sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", program, cwd=tmp_path)
