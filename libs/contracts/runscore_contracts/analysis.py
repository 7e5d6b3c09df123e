"""Aggregates and comparisons."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from runscore_contracts.states import BucketUnit


class StatusCounts(BaseModel):
    done: int
    error: int
    timeout: int


class ScoreStats(BaseModel):
    key: str
    count: int
    avg: float
    min: float
    max: float
    p50: float


class Bucket(StatusCounts):
    ts: datetime
    total: int
    scores: dict[str, float]
    score_counts: dict[str, int]


class Timeline(BaseModel):
    bucket_unit: BucketUnit
    buckets: list[Bucket]


class CategoryStats(BaseModel):
    """Of a text score."""

    key: str
    count: int
    values: dict[str, int]
    """The 50 commonest, in that order."""


class Aggregate(BaseModel):
    total: int
    sessions: int
    status_counts: StatusCounts
    evaluators: dict[str, StatusCounts]
    score_stats: list[ScoreStats]
    category_stats: list[CategoryStats]
    timeline: Timeline


class Side(BaseModel):
    count: int
    avg: float | None


class ScoreComparison(BaseModel):
    key: str
    baseline: Side
    candidate: Side
    difference: float | None
    interval: tuple[float, float] | None
    paired: bool
    p_value: float | None
    """Allows for the number of keys that were tested."""
    verdict: Literal["better", "worse", "no_clear_change", "too_few"]


class PerSide(BaseModel):
    baseline: int
    candidate: int


class Comparison(BaseModel):
    scores: list[ScoreComparison]
    failed: PerSide
    sessions: PerSide
