"""A session that has both a score and labels, and what a set of them says of the score."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from runscore_contracts.labels import Agreement, LabelSource

FEWEST_RANDOM = 20

CELLS = {
    (True, True): "both_pass",
    (True, False): "score_only",
    (False, True): "label_only",
    (False, False): "both_fail",
}


class Said(NamedTuple):
    number: float
    source: str
    drawn: float | None
    """This is the answer given when the session was drawn at random, if that draw counts for the slice in view."""


class Pair(NamedTuple):
    session_id: str
    score: float
    evaluation: int
    version: str | None
    labels: list[Said]

    @property
    def mean_label(self) -> float:
        return fmean(one.number for one in self.labels)

    @property
    def drawn(self) -> list[float]:
        return [one.drawn for one in self.labels if one.drawn is not None]

    @property
    def lot(self) -> int:
        """Returns a number that is as good as random, and is always the same for one session."""
        return int.from_bytes(hashlib.sha256(b"aside " + self.session_id.encode()).digest()[:8])

    @property
    def is_kept_aside(self) -> bool:
        """A third of the sessions are never shown for tuning a rubric, so that its gain can be measured on them."""
        return self.lot % 3 == 0


class Scored(NamedTuple):
    """Holds the totals over all the scored sessions of a slice."""

    sessions: int
    passes: int
    mean: float


def middle_of(values: Iterable[float]) -> float:
    """Returns the middle of the usual scale that the values fit, or else the middle of the values' range."""
    found = list(values) or [0]
    ends = next((ends for ends in ((0, 1), (1, 5)) if ends[0] <= min(found) <= max(found) <= ends[1]), found)
    return (min(ends) + max(ends)) / 2


class Paired(NamedTuple):
    score: str
    label: str
    threshold: float
    label_threshold: float
    pairs: Sequence[Pair]
    other_draws: Sequence[dict[str, Any]] = ()

    def verdicts(self, pair: Pair) -> tuple[bool, bool]:
        return pair.score >= self.threshold, pair.mean_label >= self.label_threshold

    def cell_of(self, pair: Pair) -> str:
        return CELLS[self.verdicts(pair)]

    def disagrees(self, pair: Pair) -> bool:
        return len(set(self.verdicts(pair))) > 1

    def agreement(self, scored: Scored) -> Agreement:
        from runscore_domain.labels import figures

        pairs, cut = self.pairs, self.label_threshold
        scores, drawn = [one.score for one in pairs], [one for one in pairs if one.drawn]
        score_rate = scored.passes / scored.sessions if scored.sessions else None
        sample = [(one.score >= self.threshold, fmean(value >= cut for value in one.drawn)) for one in drawn]
        is_graded = any(value not in (0, 1) for one in drawn for value in one.drawn)
        reviewed = (
            [said.number >= cut for said in one.labels if said.source != LabelSource.USER] for one in pairs
        )
        twice = [(first[0], first[1]) for first in reviewed if len(first) > 1]
        return Agreement(
            **dict(figures.match(map(self.verdicts, pairs))),
            score=self.score,
            label=self.label,
            threshold=self.threshold,
            label_threshold=cut,
            sessions=scored.sessions,
            score_rate=score_rate,
            random_labels=len(drawn),
            corrected=figures.corrected_rate(score_rate or 0, sample),
            corrected_mean=figures.corrected_mean(scored, [(one.score, fmean(one.drawn)) for one in drawn])
            if is_graded
            else None,
            between_people=figures.match(twice) if twice else None,
            best=figures.best_threshold(scores, [one.mean_label >= cut for one in pairs]),
            correlation=figures.correlation(scores, [one.mean_label for one in pairs]),
            # An interval narrows with the root of the count.
            labels_to_halve=3 * len(pairs) or None,
            other_draws=list(self.other_draws),
            evaluator_versions=Counter(one.version for one in pairs if one.version),
        )
