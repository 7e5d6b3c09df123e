"""The names of measures, and what each means: which way is better, its scale, and where it turns amber and red.

`helpfulness` is a score of the evaluator `default`, and `policy/tone` is one of `policy`.
"""

from collections.abc import Container
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.label_values import LabelKind

MAX_NAME_BYTES = 2000

RUN_FACTS = (
    "run/cost_usd",
    "run/duration_secs",
    "run/input_tokens",
    "run/output_tokens",
    "run/cached_input_tokens",
    "run/tool_calls",
    "run/errors",
)
"""The facts that a run has whether it is scored or not. Lower is better, except for cached tokens."""
HIGHER_IS_BETTER = "run/cached_input_tokens"

SHARED_BY_MODELS = ("run/cost_usd", "run/input_tokens", "run/output_tokens", "run/unpriced_calls")
"""Followed by a colon and a model's name, each of these names that model's part of a run."""

LABEL_PREFIX = "label/"
"""Followed by a key, this names the mean of a session's labels of that key."""


def measure_name(evaluator: str, key: str) -> str:
    return key if evaluator == DEFAULT_EVALUATOR else f"{evaluator}/{key}"


def evaluator_of_measure(name: str, defaults_keys: Container[str]) -> str:
    """A key of `default` that looks like another evaluator's measure wins."""
    return name.partition("/")[0] if "/" in name and name not in defaults_keys else DEFAULT_EVALUATOR


def reasoning_for(result: Evaluation, name: str) -> str | None:
    """Returns what a result says of the score with that measure's name, or else its summary."""
    reasons = (result.reasoning or {}).items()
    said = (str(why) for key, why in reasons if measure_name(result.evaluator, key) == name)
    return next(said, result.summary)


def needs_no_evaluator(name: str) -> bool:
    """Whether a session has it with no evaluator."""
    return name in RUN_FACTS or name.startswith((LABEL_PREFIX, *(f"{fact}:" for fact in SHARED_BY_MODELS)))


class MeasureFields(BaseModel):
    lower_is_better: bool | None = None
    low: float | None = None
    high: float | None = None
    green: float | None = None
    amber: float | None = None


class MeasureChange(MeasureFields):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    label_kind: LabelKind | None = Field(
        default=None, description="Only for `label/KEY`. A scale's `low` and `high` bound its labels' values."
    )


class MeasureDefinition(MeasureFields):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("a scale needs both low and high")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("low must be less than high")
        return self


class MeasureReplacement(MeasureChange, MeasureDefinition):
    """Null leaves a field to the evaluator's `/config`, or else to the defaults."""


class ListedMeasure(MeasureFields):
    name: str
    kind: Literal["number", "category"]
    label_kind: LabelKind | None = None
    defined_by: Literal["person", "evaluator"] | None


class MeasureList(BaseModel):
    measures: list[ListedMeasure]


def check_thresholds(green: float | None, amber: float | None, *, lower_is_better: bool | None) -> None:
    if green is not None and amber is not None and (green > amber if lower_is_better else green < amber):
        direction, place = ("lower", "below") if lower_is_better else ("higher", "above")
        rule = f"green ({green:g}) must be at or {place} amber ({amber:g})"
        raise ValueError(f"{direction} is better, so {rule}")
