"""What a measure means: which way is better, its scale, and where it turns amber and red."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

MAX_NAME_BYTES = 2000


class MeasureFields(BaseModel):
    lower_is_better: bool | None = None
    low: float | None = None
    high: float | None = None
    green: float | None = None
    amber: float | None = None


class MeasureChange(MeasureFields):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class MeasureDefinition(MeasureChange):
    """Null leaves a field to the evaluator's `/config`, or else to the defaults."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("a scale needs both low and high")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("low must be less than high")
        return self


class Measure(MeasureFields):
    name: str
    kind: Literal["number", "category"]
    defined_by: Literal["person", "evaluator"] | None


class MeasureList(BaseModel):
    measures: list[Measure]


def check_thresholds(green: float | None, amber: float | None, *, lower_is_better: bool | None) -> None:
    if green is not None and amber is not None and (green > amber if lower_is_better else green < amber):
        direction, place = ("lower", "below") if lower_is_better else ("higher", "above")
        raise ValueError(
            f"{direction} is better, so green ({green:g}) must be at or {place} amber ({amber:g})"
        )
