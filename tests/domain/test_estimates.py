"""A judge's estimate, on simulated calls."""

import random

import pytest

from runscore_contracts.backfills import EstimateBasis
from runscore_domain.estimates import MeasuredCall, estimate_judge_cost


def price(input_tokens, output_tokens):
    return (input_tokens + 4 * output_tokens) / 1e6


def simulated_call(chance, usual_output):
    size = min(round(chance.lognormvariate(9, 0.8)), 60_000)
    output = round(usual_output * chance.lognormvariate(0, 0.6))
    return MeasuredCall(size, round(size / chance.uniform(2.2, 3)), output)


@pytest.mark.parametrize("usual_output", [100, 3000])
@pytest.mark.parametrize("measured", [1, 3, 20])
def test_the_range_holds_the_real_cost_nine_times_in_ten(measured, usual_output):
    chance, held = random.Random(measured), 0
    for _ in range(200):
        calls = [simulated_call(chance, usual_output) for _ in range(measured + 100)]
        tried, backfill = calls[:measured], calls[measured:]
        sizes = [call.prompt_bytes for call in backfill[:20]]
        estimate = estimate_judge_cost(100, sizes, tried, EstimateBasis.THIS_RUBRIC, 1, price)
        held += (
            estimate.lowest_cost_usd
            <= sum(price(*call[1:]) for call in backfill)
            <= estimate.highest_cost_usd
        )
        assert measured < 20 or estimate.highest_cost_usd < 2 * estimate.cost_usd
    assert held >= 180


def test_a_run_that_is_not_sent_costs_nothing_and_an_unknown_price_gives_tokens_alone():
    calls, basis = [MeasuredCall(1000, 500, 100)], EstimateBasis.THIS_RUBRIC
    assert estimate_judge_cost(10, [2000, 0], calls, basis, 1, price).cost_usd == pytest.approx(
        5 * price(1000, 100)
    )
    unpriced = estimate_judge_cost(10, [2000, 0], calls, basis, 1, lambda *_: None)
    assert (unpriced.input_tokens, unpriced.output_tokens, unpriced.cost_usd) == (5000, 500, None)
