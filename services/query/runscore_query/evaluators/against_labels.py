"""Chooses labelled sessions for a trial, and says how its scores agree with people beside the stored ones."""

from collections.abc import Sequence

from runscore_contracts.evaluators import TrialResult
from runscore_contracts.labels import TrialAgainstLabels
from runscore_contracts.measures import measure_name
from runscore_domain.errors import BadBodyError
from runscore_domain.labels.pairs import ScoreLabelPair, ScoreLabelPairs
from runscore_domain.statistics import sign_test_p_value

MOST = 40


def choose_labelled_pairs(paired: ScoreLabelPairs, *, kept_aside: bool) -> list[ScoreLabelPair]:
    """For tuning, up to half of the pairs are disagreements. Pairs kept aside are taken as they come, to be fair."""
    pairs = [one for one in paired.pairs if one.is_kept_aside == kept_aside]
    pairs.sort(key=lambda one: one.stable_random_number)
    if not pairs:
        raise BadBodyError("no such session has both that score and that label yet")
    disagreements = [one for one in pairs if paired.do_score_and_label_disagree(one)]
    first = [] if kept_aside else disagreements[: MOST // 2]
    return [*first, *(one for one in pairs if one not in first)][:MOST]


def compare_with_labels(
    paired: ScoreLabelPairs,
    pairs: Sequence[ScoreLabelPair],
    evaluator: str,
    results: Sequence[TrialResult],
    *,
    kept_aside: bool,
) -> TrialAgainstLabels:
    """Compares only the sessions to which the trial gave the score."""
    from runscore_domain.labels import figures

    scores = {
        result.session_id: float(value)
        for result in results
        for key, value in (result.scores or {}).items()
        if measure_name(evaluator, key) == paired.score and isinstance(value, int | float)
    }
    before = [one for one in pairs if one.session_id in scores]
    after = [one._replace(score=scores[one.session_id]) for one in before]
    changes = [
        paired.do_score_and_label_disagree(old) - paired.do_score_and_label_disagree(new)
        for old, new in zip(before, after, strict=True)
    ]
    people_pass = {one.session_id: paired.score_and_label_verdicts(one)[1] for one in pairs}
    return TrialAgainstLabels(
        kept_aside=kept_aside,
        before=figures.measure_verdict_agreement(map(paired.score_and_label_verdicts, before)),
        after=figures.measure_verdict_agreement(map(paired.score_and_label_verdicts, after)),
        mended=changes.count(1),
        broke=changes.count(-1),
        p_value=sign_test_p_value(changes.count(1), changes.count(-1)),
        people_pass={} if kept_aside else people_pass,
    )
