"""What is known of language models, from the data that comes with `genai-prices`."""

from functools import lru_cache
from typing import NamedTuple


@lru_cache(maxsize=1024)
def context_window_of(model: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        # "litellm" has it read the `provider/model` form that gateways use.
        _, found = get_snapshot().find_provider_model(model, None, "litellm" if "/" in model else None, None)
    except LookupError:
        return None
    return found.context_window


class Usage(NamedTuple):
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    stated_window: int | None

    @property
    def context_window(self) -> int | None:
        return self.stated_window or (context_window_of(self.model) if self.model else None)

    @property
    def context_fill(self) -> float | None:
        """The percentage of the model's context window that the call used."""
        if not self.context_window or self.input_tokens is None:
            return None
        return round(100 * (self.input_tokens + (self.output_tokens or 0)) / self.context_window, 1)
