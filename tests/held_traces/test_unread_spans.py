"""Spans that make no session are counted by sender. The spans are simulated."""

import pytest

from runscore_cli.commands.doctor import examine_unread_spans
from runscore_contracts.status import UnreadSender
from runscore_domain.attribute_names import MOST_SAMPLED_NAMES, is_model_call_name, sample_attribute_names
from runscore_store.records.unread_senders import MOST_SENDERS
from tests.held_traces.test_open_runs import SOON, WORDS, grid, send
from tests.support.api import eventually
from tests.support.clock import move_clock
from tests.support.servers import sql
from tests.support.spans import chat, export, span

HTTP = {"http__route": "/orders", "user_agent__original": "curl", "db__statement": "SELECT 1"}
UNKNOWN = {"acme__prompt__0__text": "a secret question", "acme__step": "ask"}


def counts(settings):
    return dict(map(tuple, sql(settings["database_url"], "SELECT service_name, spans FROM unread_senders")))


@pytest.mark.parametrize(
    ("name", "suggests_a_call"),
    [
        *((name, True) for name in ("acme.llm.name", "usage.promptTokens", "ai.operationId", "completion")),
        *(
            (name, False)
            for name in ("user_agent.original", "device.model.name", "mail.domain", "auth.token")
        ),
        ("http.request.header.x_ai_hint", False),
    ],
)
def test_only_a_models_words_in_a_name_suggest_an_agent(name, suggests_a_call):
    assert is_model_call_name(name) is suggests_a_call


def test_a_sample_is_bounded_and_has_the_telling_names_first_without_indexes_or_ids():
    names = [*(f"a{number}" + "x" * 500 for number in range(99)), "z.prompt.0.text", "z.prompt.1.text"]
    sample = sample_attribute_names([*names, "a.0af7651916cd43dd.size"])
    assert (sample[:2], len(sample), len(sample[-1])) == (
        ["z.prompt.*.text", "a.*.size"],
        MOST_SAMPLED_NAMES,
        100,
    )


def test_the_empty_grid_names_every_sender_and_a_grid_with_runs_only_the_likely_agents(start, settings):
    api = start("ingest", "query", **SOON)
    for _ in range(2):
        send(api, span(1, **UNKNOWN), span(2, 1, **UNKNOWN), service__name="<new>")
        send(api, span(1, 9, trace="cd" * 16, **HTTP), service__name="shop")
    with api.new_org("other") as other:
        send(other, span(1, **UNKNOWN), service__name="theirs")
    eventually(lambda: counts(settings) == {"<new>": 2, "shop": 1, "theirs": 1})
    page = grid(api)
    assert all(
        one in page for one in ("3 spans from 2 senders", "&lt;new&gt;", "acme.prompt.*.text", "http.route")
    )
    assert not any(one in page for one in ("secret", "/orders", "theirs"))
    assert "secret" not in str(sql(settings["database_url"], "SELECT u::text FROM unread_senders u"))

    api.add_run()
    assert ("2 spans from 1 sender " in grid(api), "http.route" in grid(api)) == (True, False)


def test_each_instrumentation_of_a_service_is_a_sender(start):
    api, body = start("ingest", "query"), export(service__name="shop")
    body["resourceSpans"][0]["scopeSpans"] = [
        {"scope": {"name": "web"}, "spans": [span(1, **HTTP)]},
        {"scope": {"name": "acme"}, "spans": [span(2, 1, **UNKNOWN), span(3, 1)]},
    ]
    # History is never held, so it is counted at once.
    api.post("/v1/traces?history=true", json=body).raise_for_status()
    senders = api.read("/v1/status")["unread_senders"]
    found = [(one["scope_name"], one["spans"], one["looks_like_an_agent"]) for one in senders]
    assert found == [("acme", 2, True), ("web", 1, False)]


def test_plumbing_that_proves_to_be_part_of_a_run_is_no_longer_counted(start, settings):
    api = start("ingest", "query", **SOON)
    send(api, span(2, 1, **HTTP), span(1, trace="cd" * 16, **HTTP), service__name="shop")
    eventually(lambda: counts(settings) == {"shop": 2})
    send(api, span(1), chat(3, 1, **WORDS), service__name="shop")
    assert counts(settings) == {"shop": 1}


def test_senders_are_bounded_in_number_and_in_age(start, settings):
    api = start("ingest", "query", wait_scale=0.01)
    send(api, span(1, **UNKNOWN), service__name="agent")
    for number in range(1, MOST_SENDERS + 3):
        send(api, span(1, trace=f"{number:032x}", **HTTP), service__name=f"web-{number}")
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM traces WHERE look_at IS NOT NULL"))
    assert (len(counts(settings)), "agent" in counts(settings)) == (MOST_SENDERS, True)
    move_clock(settings["database_url"], hours=25)
    assert "made no session" not in grid(api)
    start("ingest")
    eventually(lambda: not counts(settings))


def test_names_are_masked_and_erased_with_a_user(start, settings):
    api = start("ingest", "query", **SOON)
    api.patch("/v1/orgs/default", json={"redact": ["email"]}).raise_for_status()
    send(api, span(1, **{"seen by pat@example.org": 1, "cart of narwhal": 1}))
    page = eventually(lambda: "narwhal" in (text := grid(api)) and text)
    assert ("seen by [email]" in page, "pat@" in page) == (True, False)
    api.post("/v1/prune?user_id=narwhal").raise_for_status()
    assert counts(settings) == {}


@pytest.mark.parametrize(
    ("looks_like_an_agent", "has_runs", "verdict"),
    [(True, False, "FAIL"), (True, True, "note"), (False, False, "note"), (False, True, "ok")],
)
def test_doctor_finds_no_fault_in_ordinary_traces(looks_like_an_agent, has_runs, verdict):
    sender = UnreadSender(
        service_name="shop",
        scope_name="acme.tracing",
        spans=1200,
        attribute_names=["a.b"],
        looks_like_an_agent=looks_like_an_agent,
        first_seen_at=0,
        last_seen_at=0,
    )
    (finding,) = examine_unread_spans([sender], has_runs=has_runs)
    assert (finding.verdict, "from shop (acme.tracing)" in finding.detail) == (verdict, True)
    assert ("a.b" in finding.detail) is (verdict != "ok")
