"""Looks up models' context windows in the data that comes with `genai-prices`."""

from typing import NamedTuple

from runscore_domain.pricing import find_model_info


class ContextUsage(NamedTuple):
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    stated_window: int | None

    @property
    def context_window(self) -> int | None:
        known = find_model_info(self.model) if self.model and not self.stated_window else None
        return known.context_window if known else self.stated_window

    @property
    def context_fill(self) -> float | None:
        """Returns the percentage of the model's context window that the call used."""
        if not self.context_window or self.input_tokens is None:
            return None
        return round(100 * (self.input_tokens + (self.output_tokens or 0)) / self.context_window, 1)
