"""`runscore compare`."""

import re
import time
from collections.abc import Iterator
from typing import Any

from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, print_table, text
from runscore_cli.failure import CommandError, Exit, printable
from runscore_contracts.causes import Explanation
from runscore_contracts.comparisons import Comparison, ScoreComparison
from runscore_contracts.figures import brief, telling_apart
from runscore_contracts.money import dollars
from runscore_contracts.queries.reports import ExplainQuery

_STYLES = {"better": "green", "worse": "bold red"}
_HEADINGS = "score", "baseline", "candidate", "difference", "95% interval", "verdict"
_EXITS = {"worse": Exit.FAILED, "cannot_tell": Exit.CANNOT_TELL, "empty": Exit.NOT_FOUND}
_TITLES = {
    "pass": "No regression found",
    "worse": "Worse",
    "cannot_tell": "Cannot tell",
    "empty": "Nothing compared",
}
_NAMED_TASKS = 20
_NAMED_KEYS = 20
_ASK_EVERY_SECS = 1


def _row(score: ScoreComparison) -> tuple[str | None, ...]:
    means = telling_apart(score.baseline.avg or 0, score.candidate.avg or 0)
    sides = (
        f"{mean} ({side.count:,})"
        for mean, side in zip(means, (score.baseline, score.candidate), strict=True)
    )
    interval = (
        score.interval
        and " to ".join(brief(end, signed=True) for end in score.interval) + " (paired)" * score.paired
    )
    return (
        score.key,
        *sides,
        brief(score.difference or 0, signed=True),
        interval or None,
        score.verdict.replace("_", " "),
    )


def _notes(comparison: Comparison) -> Iterator[str]:
    for score in comparison.compared:
        if score.direction_assumed and score.verdict in _STYLES:
            yield f"{score.key}: higher is assumed to be better. If not, pass --lower-is-better, or define the measure."
        if score.tasks:
            several = len({one.agent_id for one in score.task_changes}) > 1
            worse = [
                one.task_id + f" ({one.agent_id})" * several for one in score.task_changes if one.is_worse
            ]
            named = ", ".join(worse[:_NAMED_TASKS]) + ", ..." * (len(worse) > _NAMED_TASKS)
            counts = f"{len(score.better_tasks):,} better and {len(score.worse_tasks):,} worse"
            yield f"{score.key}: of {score.tasks:,} tasks, {counts}{': ' + named if named else '.'}"
        if score.baseline.pass_k and score.candidate.pass_k:
            pairs = enumerate(zip(score.baseline.pass_k, score.candidate.pass_k, strict=False), 1)
            yield f"{score.key}, over tasks: " + ", ".join(
                f"pass^{k} {old:.3f} to {new:.3f}" for k, (old, new) in pairs
            )
    yield from comparison.remarks()
    if any(side.cost_usd is not None for side in comparison.spend.values()):
        old, new = (
            dollars(side.cost_per_success_usd) + "+" * bool(side.unpriced_calls and side.successes)
            for side in comparison.spend.values()
        )
        yield f"Cost for each successful run: {old} to {new}."
    for label, count in (("Failed evaluations", comparison.failed), ("Unscored runs", comparison.unscored)):
        yield f"{label}: {count.baseline:,} in the baseline, {count.candidate:,} in the candidate."
    for key, reason in list(comparison.not_compared.items())[:_NAMED_KEYS]:
        yield f"Not compared: {key} ({reason.replace('_', ' ').replace('only', 'only in the')})."
    if len(comparison.not_compared) > _NAMED_KEYS:
        yield f"Not compared: {len(comparison.not_compared) - _NAMED_KEYS:,} more."


def _escaped(words: str | None) -> str:
    """A key or a task's id is neither markup, a link nor a mention."""
    plain = re.sub(r"(@|#(?=\d)|:(?=//)|www(?=\.))", "\\1\u200b", printable(words or "-"))
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", plain)


def _why(api: Api, comparison: Comparison, query: dict[str, Any]) -> list[str]:
    """The top finding for the first score that is worse."""
    for score in [one for one in comparison.compared if one.verdict == "worse"][:1]:
        asked = {name: value for name, value in query.items() if name in ExplainQuery.model_fields}
        found = Explanation.model_validate(api.read("/explain", **asked, measure=score.key, quotes=False))
        return [f"Why? {finding.sentence}" for finding in found.findings[:1]]
    return []


def _print_markdown(comparison: Comparison, query: dict[str, Any], why: list[str]) -> None:
    sides = f"{_escaped(query['candidate'])} against {_escaped(query['baseline'])}"
    print(f"### {_TITLES[comparison.gate.outcome]}: {sides}\n")
    for reason in comparison.gate.reasons:
        print(f"**{_escaped(reason)}**\n")
    for sentence in why:
        print(f"{_escaped(sentence)}\n")
    if comparison.compared:
        for row in (_HEADINGS, ["---"] * len(_HEADINGS), *map(_row, comparison.compared)):
            print(f"| {' | '.join(map(_escaped, row))} |")
        print()
    for note in _notes(comparison):
        print(f"- {_escaped(note)}")


def _is_settled(comparison: Comparison) -> bool:
    """A run of the baseline that crashed long ago is not worth waiting for."""
    has_runs = comparison.sessions.baseline and comparison.sessions.candidate
    return bool(has_runs and not comparison.unscored.candidate and not comparison.waiting.baseline)


def show_comparison(
    query: dict[str, Any], *, gate: bool, wait_secs: float, as_json: bool, as_markdown: bool
) -> None:
    if as_json and as_markdown:
        raise CommandError("give --json or --markdown, not both", Exit.USAGE)
    api, deadline = connect(), time.monotonic() + wait_secs
    while True:
        found = api.read("/evaluations/compare", **query)
        comparison = Comparison.model_validate(found)
        if _is_settled(comparison) or time.monotonic() >= deadline:
            break
        time.sleep(_ASK_EVERY_SECS)

    if as_json:
        print_json(found)
    elif as_markdown:
        _print_markdown(comparison, query, _why(api, comparison, query))
    else:
        rows = (
            (*_row(one)[:-1], text(_row(one)[-1], "" if _is_a_guess(one) else _STYLES.get(one.verdict, "")))
            for one in comparison.compared
        )
        print_table(_HEADINGS, rows, "The sides have no score in common.")
        for note in (*_why(api, comparison, query), *_notes(comparison)):
            print(printable(note))
    if gate and comparison.gate.outcome in _EXITS:
        raise CommandError("; ".join(comparison.gate.reasons), _EXITS[comparison.gate.outcome])


def _is_a_guess(score: ScoreComparison) -> bool:
    return score.verdict == "better" and score.direction_assumed
