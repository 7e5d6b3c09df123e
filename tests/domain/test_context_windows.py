"""How full a model's context was, as docs/reference/api.md defines it."""

import pytest

from runscore_domain.context_windows import ContextUsage


def test_the_fill_is_input_plus_output_as_a_percentage_of_the_window():
    assert ContextUsage("our-own-model", 230, 20, 1000).context_fill == 25
    assert ContextUsage("our-own-model", 1500, None, 1000).context_fill == 150


def test_an_events_own_window_comes_before_the_models_listed_one():
    assert ContextUsage("gpt-4o", 100, 0, 1000).context_window == 1000
    assert ContextUsage("gpt-4o", 100, 0, None).context_window == 128_000


@pytest.mark.parametrize(
    "usage",
    [
        ContextUsage("our-own-model", 100, 20, None),
        ContextUsage(None, 100, 20, 0),
        ContextUsage("gpt-4o", None, 20, 1000),
    ],
)
def test_with_no_window_or_no_input_count_there_is_no_fill(usage):
    assert usage.context_fill is None
