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


class LabelAnswer(NamedTuple):
    number: float
    source: str
    drawn: float | None
    """This is the answer given when the session was drawn at random, if that draw counts for the slice in view."""


class ScoreLabelPair(NamedTuple):
    session_id: str
    score: float
    evaluation: int
    version: str | None
    labels: list[LabelAnswer]

    @property
    def mean_label(self) -> float:
        return fmean(one.number for one in self.labels)

    @property
    def randomly_drawn_values(self) -> list[float]:
        return [one.drawn for one in self.labels if one.drawn is not None]

    @property
    def stable_random_number(self) -> int:
        """Returns a number that is as good as random, and is always the same for one session."""
        return int.from_bytes(hashlib.sha256(b"aside " + self.session_id.encode()).digest()[:8])

    @property
    def is_kept_aside(self) -> bool:
        """A third of the sessions are never shown for tuning a rubric, so that its gain can be measured on them."""
        return self.stable_random_number % 3 == 0


class ScoredSessionTotals(NamedTuple):
    """Holds the totals over all the scored sessions of a slice."""

    sessions: int
    passes: int
    mean: float


def default_pass_threshold(values: Iterable[float]) -> float:
    """Returns the middle of the usual scale that the values fit, or else the middle of the values' range."""
    found = list(values) or [0]
    ends = next((ends for ends in ((0, 1), (1, 5)) if ends[0] <= min(found) <= max(found) <= ends[1]), found)
    return (min(ends) + max(ends)) / 2


class ScoreLabelPairs(NamedTuple):
    score: str
    label: str
    threshold: float
    label_threshold: float
    pairs: Sequence[ScoreLabelPair]
    other_draws: Sequence[dict[str, Any]] = ()

    def score_and_label_verdicts(self, pair: ScoreLabelPair) -> tuple[bool, bool]:
        return pair.score >= self.threshold, pair.mean_label >= self.label_threshold

    def confusion_cell_name(self, pair: ScoreLabelPair) -> str:
        return CELLS[self.score_and_label_verdicts(pair)]

    def do_score_and_label_disagree(self, pair: ScoreLabelPair) -> bool:
        return len(set(self.score_and_label_verdicts(pair))) > 1

    def measure_agreement(self, scored: ScoredSessionTotals) -> Agreement:
        from runscore_domain.labels import figures

        pairs, cut = self.pairs, self.label_threshold
        scores, drawn = [one.score for one in pairs], [one for one in pairs if one.randomly_drawn_values]
        score_rate = scored.passes / scored.sessions if scored.sessions else None
        sample = [
            (one.score >= self.threshold, fmean(value >= cut for value in one.randomly_drawn_values))
            for one in drawn
        ]
        is_graded = any(value not in (0, 1) for one in drawn for value in one.randomly_drawn_values)
        grades = [(one.score, fmean(one.randomly_drawn_values)) for one in drawn]
        reviewed = (
            [said.number >= cut for said in one.labels if said.source != LabelSource.USER] for one in pairs
        )
        twice = [(first[0], first[1]) for first in reviewed if len(first) > 1]
        return Agreement(
            **dict(figures.measure_verdict_agreement(map(self.score_and_label_verdicts, pairs))),
            score=self.score,
            label=self.label,
            threshold=self.threshold,
            label_threshold=cut,
            sessions=scored.sessions,
            score_rate=score_rate,
            random_labels=len(drawn),
            corrected=figures.corrected_pass_rate(score_rate or 0, sample),
            corrected_mean=figures.corrected_label_mean(scored, grades) if is_graded else None,
            between_people=figures.measure_verdict_agreement(twice) if twice else None,
            best=figures.best_threshold(scores, [one.mean_label >= cut for one in pairs]),
            correlation=figures.spearman_correlation(scores, [one.mean_label for one in pairs]),
            # An interval narrows with the root of the count.
            labels_to_halve=3 * len(pairs) or None,
            other_draws=list(self.other_draws),
            evaluator_versions=Counter(one.version for one in pairs if one.version),
        )
