"""The names of measures. `helpfulness` is a score of the evaluator `default`, and `policy/tone` one of `policy`."""

from collections.abc import Container

from runscore_contracts.evaluators import DEFAULT_EVALUATOR


def name_of(evaluator: str, key: str) -> str:
    return key if evaluator == DEFAULT_EVALUATOR else f"{evaluator}/{key}"


def evaluator_of(name: str, defaults_keys: Container[str]) -> str:
    """A key of `default` that looks like another evaluator's measure wins."""
    return name.partition("/")[0] if "/" in name and name not in defaults_keys else DEFAULT_EVALUATOR


OF_RUNS = (
    "run/cost_usd",
    "run/duration_secs",
    "run/input_tokens",
    "run/output_tokens",
    "run/tool_calls",
    "run/errors",
)
"""Facts of the run, scored or not. Lower is better."""

OF_LABELS = "label/"
"""Followed by a key, the mean of a session's labels."""


def is_of_a_run(name: str) -> bool:
    """Whether a session has it with no evaluator."""
    return name in OF_RUNS or name.startswith(OF_LABELS)
