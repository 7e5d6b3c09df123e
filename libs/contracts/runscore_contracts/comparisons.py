"""Comparisons of two sets of runs."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from runscore_contracts.causes import Spend
from runscore_contracts.limits import describe_keys_left_out


class PerSide(BaseModel):
    baseline: int = 0
    candidate: int = 0


class Side(BaseModel):
    count: int
    """Of runs."""
    avg: float | None
    """Each task, and each burst of a repeated request, counts once, by the mean of its runs."""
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


class RunsWithoutTask(BaseModel):
    baseline: Side
    candidate: Side
    is_worse: bool
    """Compared on their own, they are clearly worse."""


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
    unpaired_tasks: PerSide = PerSide()
    """The tasks that only one side has a score for. If the sides are paired, they are left out."""
    runs_without_task: RunsWithoutTask | None = None
    """If the sides are paired by task, these are left out too."""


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
    repeats: PerSide = PerSide()
    """The expected sessions that repeat a request made within the hour before. A verdict counts such a burst once."""
    missing_repeats: PerSide = PerSide()
    """The repeats that failed or are unscored."""


NotCompared = dict[str, Literal["only_baseline", "only_candidate", "not_a_number"]]


class Gate(BaseModel):
    outcome: Literal["pass", "worse", "cannot_tell", "empty"]
    reasons: list[str]


class Comparison(Gaps):
    scores: list[ScoreComparison]
    not_compared: NotCompared
    keys_left_out: int = 0
    """The rarer ones, if the sides have more score keys than the limit."""
    on_both_sides: int = 0
    """The sessions that have the same result on each."""
    evaluators: dict[str, Gaps]
    evaluator_versions: dict[str, list[str]]
    """Of each side's newest results."""
    caveats: list[str]
    """What else could lie behind a difference, such as a change of the evaluator's version."""
    spend: dict[str, Spend]
    gate: Gate

    @property
    def compared(self) -> list[ScoreComparison]:
        return [one for one in self.scores if one.difference is not None]

    def remarks(self) -> Iterator[str]:
        """What the figures alone would not show."""
        if self.keys_left_out:
            yield f"{describe_keys_left_out(self.keys_left_out)}."
        if self.on_both_sides:
            yield f"Runs that are on both sides: {self.on_both_sides:,}."
        if self.repeats.baseline or self.repeats.candidate:
            counts = (
                f"{self.repeats.baseline:,} in the baseline, and {self.repeats.candidate:,} in the candidate"
            )
            yield f"Runs that repeat a request within an hour, and count as one with it: {counts}."
        old, new = (side.unpriced_sessions for side in self.spend.values())
        if (old or new) and any(side.priced_sessions for side in self.spend.values()):
            yield f"Costs leave out unpriced calls, in {old:,} of the baseline's runs and {new:,} of the candidate's."
        for score in self.compared:
            if lone := score.runs_without_task:
                old, new = lone.baseline.count, lone.candidate.count
                counts = f"{old:,} in the baseline, and {new:,} in the candidate"
                yield f"{score.key}: left out are the runs with no task, {counts}."
            elif score.paired and not score.tasks and max(dict(score.scored).values()) > score.baseline.count:
                yield f"{score.key}: only the {score.baseline.count:,} runs that both sides have scored are compared."
            old, new = score.unpaired_tasks.baseline, score.unpaired_tasks.candidate
            if score.paired and (old or new):
                counts = f"{old:,} tasks with a score only in the baseline, and {new:,} only in the candidate"
                yield f"{score.key}: left out are {counts}."
            misses_zero = score.interval and score.interval[0] * score.interval[1] > 0
            if score.verdict == "no_clear_change" and misses_zero:
                yield f"{score.key}: its interval misses zero, but by less than a verdict among these scores needs."
            if score.verdict in ("better", "worse") and score.tasks and score.interval and not misses_zero:
                yield f"{score.key}: these tasks clearly changed, though the interval for all tasks includes zero."
            if score.verdict == "too_few" and len(self.evaluators) > 1:
                yield f"{score.key}: if its evaluator is sampled, raise its sample, or compare only the others."
