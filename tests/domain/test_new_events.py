"""An organisation's own prices, as docs/how-to/organisations.md describes them."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from runscore_contracts.orgs import Price
from runscore_domain.new_events import NewEvent, apply_org_prices
from runscore_domain.pricing import ModelCall, Units

PRICES = {"my-model": Price(input=Decimal("0.5"), output=Decimal("1.5"), cache_read=Decimal("0.05"))}
MILLION = 10**6


def cost_after_pricing(tokens, model="my-model", stated_cost=None):
    at, call = datetime(2026, 3, 1, tzinfo=UTC), ModelCall(model, None, tokens, stated_cost)
    response = NewEvent(at, "", "s1", "bot", "model_response", "dev", "{}", 2, model=model, call=call)
    apply_org_prices([response], PRICES)
    return response.call.stated_cost


@pytest.mark.parametrize(
    ("tokens", "dollars"),
    [
        (Units(MILLION, 2 * MILLION), "3.5"),
        (Units(3 * MILLION, cache_read=2 * MILLION), "0.6"),
        (Units(MILLION, cache_write=MILLION), "0.5"),
    ],
    ids=[
        "plain",
        "cached within the input",
        "a cache write with no price of its own",
    ],
)
def test_prices_are_dollars_for_a_million_tokens(tokens, dollars):
    assert cost_after_pricing(tokens) == Decimal(dollars)


def test_a_cost_that_the_event_states_comes_first():
    assert cost_after_pricing(Units(MILLION), stated_cost=Decimal(9)) == 9


def test_a_price_needs_the_models_exact_name_and_the_calls_counts():
    assert cost_after_pricing(Units(MILLION), "My-Model") is None
    assert cost_after_pricing(Units(MILLION), None) is None
    assert cost_after_pricing(None) is None
