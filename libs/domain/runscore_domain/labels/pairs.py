"""A session that has both a score and labels, and what a set of them says of the score."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from runscore_contracts.labels import Agreement, LabelSource, VersionShare
from runscore_domain.labels import samples
from runscore_domain.labels.samples import DrawnRun, ScoredTotals, TotalsByVersionAndPeriod

_MOST_VERSIONS = 50

CELLS = {
    (True, True): "both_pass",
    (True, False): "score_only",
    (False, True): "label_only",
    (False, False): "both_fail",
}


class LabelAnswer(NamedTuple):
    number: float
    source: str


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
    def stable_random_number(self) -> int:
        """Returns a number that is as good as random, and is always the same for one session."""
        return int.from_bytes(hashlib.sha256(b"aside " + self.session_id.encode()).digest()[:8])

    @property
    def is_kept_aside(self) -> bool:
        """A third of the sessions are never shown for tuning a rubric, so that its gain can be measured on them."""
        return self.stable_random_number % 3 == 0


class FailedSessions(NamedTuple):
    """Counts the sessions of a slice whose latest scoring failed."""

    sessions: int = 0
    labelled: int = 0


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
    drawn: Sequence[DrawnRun] = ()
    other_draws: Sequence[dict[str, Any]] = ()
    label_ends: tuple[float, float] | None = None
    skipped_runs: int = 0
    undrawn_share: float = 0
    """The small share of the scored sessions that lie outside what a draw was made from."""
    failed: FailedSessions = FailedSessions()

    def score_and_label_verdicts(self, pair: ScoreLabelPair) -> tuple[bool, bool]:
        return pair.score >= self.threshold, pair.mean_label >= self.label_threshold

    def confusion_cell_name(self, pair: ScoreLabelPair) -> str:
        return CELLS[self.score_and_label_verdicts(pair)]

    def do_score_and_label_disagree(self, pair: ScoreLabelPair) -> bool:
        return len(set(self.score_and_label_verdicts(pair))) > 1

    def _correct(self, scored: TotalsByVersionAndPeriod) -> dict[str, Any]:
        """Returns the fields of an `Agreement` that are about all the scored sessions."""
        from runscore_domain.labels.correcting import Correction

        by_version = samples.choose_samples(self.drawn, scored, self.label_threshold)
        uncorrected = samples.why_uncorrected(self.drawn, by_version, has_other_draws=bool(self.other_draws))
        answered = len(self.drawn) / (len(self.drawn) + self.skipped_runs) if self.drawn else 1
        unsampled = 1 - answered * (1 - self.undrawn_share)
        correction = Correction(self.drawn, by_version, self.threshold, self.label_threshold, unsampled)
        is_graded = any(value not in (0, 1) for run in self.drawn for value in run.values)
        totals = ScoredTotals.added(one.totals for one in by_version)
        return {
            "sessions": totals.sessions,
            "score_rate": totals.pass_rate if totals.sessions else None,
            "uncorrected": uncorrected,
            "corrected": None if uncorrected else correction.pass_rate(),
            "corrected_mean": correction.label_mean(self.label_ends)
            if is_graded and not uncorrected
            else None,
            "by_version": [
                VersionShare(
                    version=one.version,
                    sessions=one.totals.sessions,
                    score_rate=one.totals.pass_rate,
                    labels=len(one.places),
                    corrected_rate=correction.pass_rate_under(one) if one.is_enough else None,
                )
                for one in by_version[:_MOST_VERSIONS]
            ],
        }

    def measure_agreement(self, scored: TotalsByVersionAndPeriod) -> Agreement:
        from runscore_domain.labels import figures

        pairs, cut = self.pairs, self.label_threshold
        scores = [one.score for one in pairs]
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
            **self._correct(scored),
            random_labels=len(self.drawn),
            skipped_runs=self.skipped_runs,
            failed_sessions=self.failed.sessions,
            failed_labelled=self.failed.labelled,
            between_people=figures.measure_verdict_agreement(twice) if twice else None,
            best=figures.best_threshold(scores, [one.mean_label >= cut for one in pairs]),
            correlation=figures.spearman_correlation(scores, [one.mean_label for one in pairs]),
            # An interval narrows with the root of the count.
            labels_to_halve=3 * len(pairs) or None,
            other_draws=list(self.other_draws),
            evaluator_versions=Counter(one.version for one in pairs if one.version),
        )
