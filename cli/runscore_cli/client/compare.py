"""`runscore compare`."""

from typing import Any

from runscore_cli.client.api import connect
from runscore_cli.client.display import figure, print_json, print_table, text
from runscore_cli.failure import CommandError, Exit

_STYLES = {"better": "green", "worse": "bold red"}


def _row(score: dict[str, Any]) -> tuple[object, ...]:
    sides = (f"{figure(score[side]['avg'])} ({score[side]['count']:,})" for side in ("baseline", "candidate"))
    difference = score["difference"] if score["difference"] is None else f"{score['difference']:+.3g}"
    interval = (
        score["interval"] and "{:+.3g} to {:+.3g}".format(*score["interval"]) + " (paired)" * score["paired"]
    )
    verdict = text(score["verdict"].replace("_", " "), _STYLES.get(score["verdict"], ""))
    return score["key"], *sides, difference, interval, verdict


def show_comparison(query: dict[str, Any], *, gate: bool, as_json: bool) -> None:
    comparison = connect().read("/evaluations/compare", **query)
    if as_json:
        print_json(comparison)
    else:
        headings = "score", "baseline", "candidate", "difference", "95% interval", "verdict"
        print_table(headings, map(_row, comparison["scores"]), "Neither side has a score.")
        print(
            "Failed evaluations: {baseline:,} in the baseline, {candidate:,} in the candidate.".format(
                **comparison["failed"]
            )
        )
    if not gate:
        return
    # A mistyped release, or one whose every evaluation failed, must not pass for a good one.
    for side in ("baseline", "candidate"):
        if not any(score[side]["count"] for score in comparison["scores"]):
            raise CommandError(f"the {side} has no score, so nothing was compared", Exit.NOT_FOUND)
    if worse := [score["key"] for score in comparison["scores"] if score["verdict"] == "worse"]:
        raise CommandError(f"clearly worse: {', '.join(worse)}")
