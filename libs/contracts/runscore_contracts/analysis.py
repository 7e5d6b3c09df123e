"""Aggregates."""

from datetime import datetime

from pydantic import BaseModel, Field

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
    keys_left_out: int = Field(default=0, exclude_if=lambda count: not count)
    """The rarer ones, if the slice has more score keys than the limit."""
