"""What a model's call costs, by the prices that come with `genai-prices`."""

from runscore_contracts.evaluations import Usage


def priced(usage: Usage, model: str) -> Usage:
    """An unknown model is unpriced, never free."""
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_input_tokens,
    )
    try:
        # "litellm" has it read the `provider/model` form that gateways use.
        price = genai_prices.calc_price(tokens, model, provider_id="litellm" if "/" in model else None)
    except (LookupError, ValueError):
        return usage
    return usage.model_copy(update={"cost_usd": float(price.total_price)})
