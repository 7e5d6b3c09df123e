"""What a judge will use and cost over many sessions, from a few of their prompts and from calls that it has made."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from runscore_contracts.backfills import Estimate, EstimateBasis

# These two stand in until a call has been measured.
_BYTES_A_TOKEN = 3.5
_TOKENS_A_GRADE = 120

# A few calls may agree by chance. So their spread is pooled with that of two more, which are half off the mean.
_ASSUMED_SPREAD = 0.5
_ASSUMED_CALLS = 2
# Another rubric may make the same model think for longer or shorter.
_ERROR_OF_ANOTHER_RUBRIC = 0.3
_STANDARD_ERRORS_IN_RANGE = 2.2


class MeasuredCall(NamedTuple):
    prompt_bytes: int
    input_tokens: int
    output_tokens: int


PriceForTokens = Callable[[int, int], float | None]
"""Returns the cost of one call with these input and output tokens, or None if the model's price is not known."""


def estimate_judge_cost(
    total: int,
    prompt_sizes: Sequence[int],
    calls: Sequence[MeasuredCall],
    basis: EstimateBasis,
    criteria_count: int,
    price: PriceForTokens,
) -> Estimate:
    """`prompt_sizes` are the bytes of a fair sample of the `total` prompts, with 0 for a run that is not sent."""
    tokens_a_byte, written = 1 / _BYTES_A_TOKEN, _TOKENS_A_GRADE * criteria_count
    if calls:
        tokens_a_byte = sum(call.input_tokens for call in calls) / sum(call.prompt_bytes for call in calls)
        written = round(fmean(call.output_tokens for call in calls))

    def expected_cost(prompt_bytes: int) -> float:
        return (price(round(prompt_bytes * tokens_a_byte), written) or 0) if prompt_bytes else 0

    estimate = Estimate(
        total=total,
        input_tokens=round(total * tokens_a_byte * fmean(prompt_sizes)),
        output_tokens=round(total * written * fmean(map(bool, prompt_sizes))),
        basis=basis,
        measured_calls=len(calls),
    )
    if price(1, 1) is None:
        return estimate
    costs = [expected_cost(size) for size in prompt_sizes]
    estimate.cost_usd = total * fmean(costs)
    if calls and estimate.cost_usd:
        unsampled_share = 1 - len(costs) / total
        variance = (
            unsampled_share * _relative_variance([cost - fmean(costs) for cost in costs], costs) / len(costs)
        )
        misses = [(price(*call[1:]) or 0) - expected_cost(call.prompt_bytes) for call in calls]
        # The calls that are still to be made vary as the measured ones did.
        variance += _relative_variance(misses, costs) * (1 / len(calls) + 1 / total)
        variance += _ERROR_OF_ANOTHER_RUBRIC**2 if basis is EstimateBasis.OTHER_RUBRIC else 0
        factor = math.exp(_STANDARD_ERRORS_IN_RANGE * math.sqrt(variance))
        estimate.lowest_cost_usd, estimate.highest_cost_usd = (
            estimate.cost_usd / factor,
            estimate.cost_usd * factor,
        )
    return estimate


def _relative_variance(deviations: Sequence[float], costs: Sequence[float]) -> float:
    """Returns the variance of the deviations, as a share of the squared mean cost."""
    squares = sum(deviation**2 for deviation in deviations) / fmean(costs) ** 2
    return (squares + _ASSUMED_CALLS * _ASSUMED_SPREAD**2) / (len(deviations) - 1 + _ASSUMED_CALLS)
