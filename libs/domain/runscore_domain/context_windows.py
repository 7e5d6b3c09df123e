"""What is known of language models, from the data that comes with `genai-prices`."""

from functools import lru_cache


@lru_cache(maxsize=1024)
def context_window_of(model: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        # "litellm" has it read the `provider/model` form that gateways use.
        _, found = get_snapshot().find_provider_model(model, None, "litellm" if "/" in model else None, None)
    except LookupError:
        return None
    return found.context_window
