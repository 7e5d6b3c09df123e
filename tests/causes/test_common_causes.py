"""Causes and costs that real teams have, and that a search over plain slices would miss or misplace."""

import re
from datetime import UTC, datetime

import pytest

from runscore_domain.pricing import ModelCall, Units
from tests.support.api import START, event, eventually
from tests.support.evaluator import done
from tests.support.spans import agent, chat, export


def run(name, release, *steps, **fields):
    start = event("agent_start", 0, name, release=release, **fields)
    return [start, *(event(kind, 1, name, **more) for kind, more in steps), event("agent_end", 2, name)]


def explain(api, measure):
    return api.read("/v1/explain", measure=measure, by="release", baseline="1", candidate="2")


def test_a_tool_that_is_no_longer_called_is_found_and_its_runs_are_listed(start):
    api = start("ingest", "query")
    search, error = ("tool_result", {"tool_name": "search"}), ("agent_end", {"outcome": "failed"})
    for release in "12":
        skips = [release == "2" and number % 5 < 2 for number in range(100)]
        api.add(
            *(
                one
                for n, skip in enumerate(skips)
                for one in run(f"{release}-{n}", release, error if skip else search)
            )
        )
    first = explain(api, "run/errors")["findings"][0]
    assert (first["title"], len(api.sessions(**first["filters"]))) == ("Runs that do not call search", 40)


def test_costs_that_all_double_blame_no_slice_and_a_few_runaways_are_named(start):
    api = start("ingest", "query")

    def priced(name, release, cost, kind="cheap"):
        return run(name, release, ("model_response", {"cost_usd": cost}), tags={"kind": kind})

    for release in (1, 2):
        costs = [
            (0.05 + n / 10**4, "dear") if n % 4 == 0 else (0.01 + n / 10**5, "cheap") for n in range(200)
        ]
        api.add(
            *(
                one
                for n, (cost, kind) in enumerate(costs)
                for one in priced(f"{release}-{n}", release, release * cost, kind)
            )
        )
    assert (explain(api, "run/cost_usd")["findings"], explain(api, "run/cost_usd")["remarks"]) == ([], [])
    api.add(*(one for n in range(3) for one in priced(f"runaway-{n}", 2, 30)))
    assert explain(api, "run/cost_usd")["remarks"] == [
        "The 3 highest runs hold 91% of all run/cost_usd; the others average $0.0464."
    ]


def test_a_group_within_a_filter_of_its_own_dimension_lists_what_it_counts(start, signed_in):
    api = start("ingest", "query")
    for name, models in {"both": "ab", "one": "a", "other": "b"}.items():
        api.add(*run(name, "1", *(("model_response", {"model": model}) for model in models)))
    browser = signed_in(api)
    links = re.findall(r'href="([^"]+)" data-count="(\d+)"', browser.get("/breakdown?by=model&model=a").text)
    listed = [
        re.search(r"data-total>(\d+)", browser.get(link.replace("&amp;", "&")).text)[1] for link, _ in links
    ]
    assert listed == [count for _, count in links] == ["2", "2", "1", "1"]


def test_why_and_a_breakdown_take_the_scores_that_the_slice_has(api, evaluator, signed_in):
    evaluator.on_post = lambda call: done(**{call.json["environment"] + "_score": 1})
    api.add_run("a", environment="dev")
    api.add_run("b", environment="prod")
    api.evaluated(2)
    assert api.read("/v1/breakdown", by="tool", environment="prod")["measures"] == [
        "prod_score",
        "run/cost_usd",
    ]
    assert "prod_score" in re.search("<h1.*</h1>", signed_in(api).get("/why?environment=prod").text)[0]


def test_a_failure_that_returns_elsewhere_is_not_back_on_this_dashboard(start):
    api = start(alert_check_secs=0.1)
    now = (datetime.now(UTC) - START).total_seconds()

    def fail(environment, at):
        api.add(event("error", now + at, f"{environment}{at}", environment=environment, message="It broke"))

    fail("prod", -9000)
    api.patch(f"/v1/failures/{api.read('/v1/failures')['groups'][0]['id']}", json={"state": "resolved"})
    for name in ("prod", "dev"):
        definition = {"filters": {"environment": [name]}, "alerts": ["failure_group"]}
        api.post("/v1/dashboards", json={"name": name, "definition": definition}).raise_for_status()
    fail("dev", -5)
    alerts = eventually(lambda: api.read("/v1/alerts")["alerts"])
    assert [(one["dashboard_name"], "back, in 1 run " in one["message"]) for one in alerts] == [("dev", True)]


def test_the_same_call_in_each_turn_of_a_chat_is_no_loop(start):
    api = start("ingest", "query")
    call = [
        ("model_request", {}),
        ("tool_use", {"tool_name": "cart", "input": {}}),
        ("tool_result", {"tool_name": "cart"}),
    ]
    for name, turn in {"chat": [*call, ("model_request", {})], "stuck": call}.items():
        steps = [(kind, fields | {"step": step}) for step, (kind, fields) in enumerate(turn * 3)]
        api.add(*run(name, "1", *steps))
    (group,) = api.read("/v1/failures")["groups"]
    assert [one["session_id"] for one in group["examples"]] == ["stuck"]


def test_a_call_is_priced_at_its_own_provider_and_a_local_model_is_not_billed(start):
    import genai_prices

    api, usage = start("ingest", "query"), genai_prices.Usage(input_tokens=10_000, output_tokens=1000)
    model = {"gen_ai__request__model": "openai/gpt-oss-120b", "gen_ai__usage__output_tokens": 1000}
    api.post(
        "/v1/traces",
        json=export(agent(1, None, "a"), chat(2, 1, tokens=10_000, gen_ai__system="groq", **model)),
    )
    expected = genai_prices.calc_price(
        usage, "openai/gpt-oss-120b", provider_id="groq", genai_request_timestamp=START
    )
    assert api.sessions()[0]["cost_usd"] == pytest.approx(float(expected.total_price))

    def cost(name, provider=None):
        return ModelCall(name, provider, Units(10, 10), None).cost_at(START)

    assert cost("deepseek-r1:14b") is cost("deepseek-r1", "ollama") is None
    assert cost("ft:gpt-4o-mini-2024-07-18:acme::abc123") > cost("gpt-4o-mini")
    api.add(event("model_response", model="text-embedding-3-small", input_tokens=1000))
    assert api.read("/v1/sessions/s1")["cost_usd"] > 0
