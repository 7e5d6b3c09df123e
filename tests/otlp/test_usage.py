"""Tokens and costs of traces, by each stack's own names. `shared/inputs/usage` states the outcomes."""

import json

import pytest

from runscore_domain.session_facts import SessionFacts
from runscore_ingest.events.parsing import parse_body
from runscore_ingest.otlp.converting import convert_spans_to_events
from runscore_ingest.otlp.wire import read_traces_export
from tests.support.api import ROOT

FOLDER = ROOT / "tests/samples/usage"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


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
