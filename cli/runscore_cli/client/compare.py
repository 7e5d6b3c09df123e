"""`runscore compare`."""

from typing import Any

from runscore_cli.client.api import connect
from runscore_cli.client.display import figure, print_json, print_table, text
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.analysis import Comparison, ScoreComparison

_STYLES = {"better": "green", "worse": "bold red"}


def _row(score: ScoreComparison) -> tuple[object, ...]:
    sides = (f"{figure(side.avg)} ({side.count:,})" for side in (score.baseline, score.candidate))
    difference = None if score.difference is None else f"{score.difference:+.3g}"
    interval = score.interval and "{:+.3g} to {:+.3g}".format(*score.interval) + " (paired)" * score.paired
    verdict = text(score.verdict.replace("_", " "), _STYLES.get(score.verdict, ""))
    return score.key, *sides, difference, interval, verdict


def show_comparison(query: dict[str, Any], *, gate: bool, as_json: bool) -> None:
    found = connect().read("/evaluations/compare", **query)
    comparison = Comparison.model_validate(found)
    if as_json:
        print_json(found)
    else:
        headings = "score", "baseline", "candidate", "difference", "95% interval", "verdict"
        print_table(headings, map(_row, comparison.scores), "Neither side has a score.")
        failed = comparison.failed
        print(
            f"Failed evaluations: {failed.baseline:,} in the baseline, {failed.candidate:,} in the candidate."
        )
    if not gate:
        return
    # A mistyped release, or one whose every evaluation failed, must not pass for a good one.
    for side in ("baseline", "candidate"):
        if not any(getattr(score, side).count for score in comparison.scores):
            raise CommandError(f"the {side} has no score, so nothing was compared", Exit.NOT_FOUND)
    if worse := [score.key for score in comparison.scores if score.verdict == "worse"]:
        raise CommandError(f"clearly worse: {', '.join(worse)}")
