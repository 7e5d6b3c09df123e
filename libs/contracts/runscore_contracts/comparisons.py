"""Comparisons of two sets of runs."""

from typing import Literal

from pydantic import BaseModel


class PerSide(BaseModel):
    baseline: int = 0
    candidate: int = 0


class Side(BaseModel):
    count: int
    """Of runs."""
    avg: float | None
    """Each task counts once, by the mean of its runs."""
    tasks: int = 0
    pass_k: list[float] | None = None
    """The chance that 1, 2, ... trials of a task all pass."""


class TaskChange(BaseModel):
    task_id: str
    agent_id: str | None
    """Null if agents are what is compared."""
    baseline: float
    candidate: float
    is_worse: bool


class ScoreComparison(BaseModel):
    key: str
    baseline: Side
    candidate: Side
    scored: PerSide
    """The runs that have this score, paired or not."""
    difference: float | None
    """Null if only one side has the score."""
    interval: tuple[float, float] | None = None
    paired: bool
    p_value: float | None = None
    """Allows for the number of keys that were tested."""
    verdict: Literal["better", "worse", "no_clear_change", "too_few"] = "too_few"
    lower_is_better: bool
    direction_assumed: bool
    """Nobody has said which way is better."""
    detectable: float | None = None
    """The smallest change that this much data would show four times in five."""
    tasks: int | None = None
    """How many are paired."""
    worse_tasks: list[str] = []
    better_tasks: list[str] = []
    task_changes: list[TaskChange] = []


class Gaps(BaseModel):
    """In sessions."""

    sessions: PerSide = PerSide()
    """With a result, failed or not."""
    failed: PerSide = PerSide()
    unscored: PerSide = PerSide()
    """Within the evaluator's filters and sample, with no result."""
    waiting: PerSide = PerSide()
    """The unscored that are queued or being scored."""
    expected: PerSide = PerSide()
    """With a result, or unscored."""
    missing: PerSide = PerSide()
    """Failed or unscored."""


NotCompared = dict[str, Literal["only_baseline", "only_candidate", "not_a_number"]]


class Gate(BaseModel):
    outcome: Literal["pass", "worse", "cannot_tell", "empty"]
    reasons: list[str]


class Comparison(Gaps):
    scores: list[ScoreComparison]
    not_compared: NotCompared
    evaluators: dict[str, Gaps]
    gate: Gate

    @property
    def compared(self) -> list[ScoreComparison]:
        return [one for one in self.scores if one.difference is not None]
