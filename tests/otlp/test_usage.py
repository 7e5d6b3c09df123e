"""Tokens and costs of traces, by each stack's own names. `shared/inputs/usage` states the outcomes."""

import json

import pytest

from runscore_domain.session_facts import SessionFacts
from runscore_ingest.events.parsing import parse_body
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.stored_events import parse_stored_event
from runscore_ingest.otlp.wire import read_traces_export
from tests.support.api import ROOT, event

FOLDER = ROOT / "tests/samples/usage"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
LANGFUSES = json.dumps(
    {"input": 100, "output": 50, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 900}
)


def events_in(file):
    if file.suffix == ".jsonl":
        return parse_body(file.read_bytes()).events
    traces = read_traces_export(file.read_bytes(), is_json=True).traces
    return [
        one
        for name, spans in traces.items()
        for one in convert_spans_to_events(name, spans, {}, give_up_waiting=False)
    ]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("cost-")])
def test_a_run_has_the_tokens_and_the_cost_that_its_provider_bills(name):
    expected, facts = EXPECTED[name], SessionFacts("s1")
    facts.add_events(events_in(FOLDER / name))
    cost = None if facts.cost_usd is None else float(facts.cost_usd)
    assert cost in expected.get("cost_usd_one_of", [expected.get("cost_usd")])
    counts = expected.keys() & {"input_tokens", "output_tokens", "unpriced_calls"}
    assert {one: getattr(facts, one) for one in counts} == {one: expected[one] for one in counts}


@pytest.mark.parametrize(
    ("stored", "cost"),
    [
        ({"input_tokens": 100, "attributes": {"langfuse.observation.usage_details": LANGFUSES}}, 0.007125),
        ({"input_tokens": 10_000, "attributes": {"gen_ai.usage.details.cache_read_tokens": 9000}}, 0.00645),
        ({"input_tokens": 10_000, "cached_input_tokens": 9000, "attributes": {"other": 1}}, 0.00645),
        ({"input_tokens": 100, "attributes": {"operation.cost": 0.5}}, 0.5),
    ],
)
def test_a_stored_span_is_priced_again_from_the_attributes_that_were_kept(stored, cost):
    payload = event("model_response", model="claude-sonnet-4-5", span_id="1", output_tokens=50, **stored)
    again = parse_stored_event(json.dumps(payload).encode())
    assert float(again.call.cost_at(again.ts)) == cost
