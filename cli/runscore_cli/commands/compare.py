"""`runscore compare`."""

import re
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import print_json, print_line, print_table, styled
from runscore_cli.failure import CommandError, Exit, printable
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.comparisons import Comparison, ScoreComparison
from runscore_contracts.figures import format_change, format_together
from runscore_contracts.money import format_dollars
from runscore_contracts.queries.reports import ExplainQuery

_STYLES_BY_VERDICT = {"better": "green", "worse": "bold red"}
_HEADINGS = "score", "baseline", "candidate", "difference", "95% interval", "verdict"
_EXITS_BY_OUTCOME = {"worse": Exit.FAILED, "cannot_tell": Exit.CANNOT_TELL, "empty": Exit.NOT_FOUND}
_TITLES_BY_OUTCOME = {
    "pass": "No regression found",
    "worse": "Worse",
    "cannot_tell": "Cannot tell",
    "empty": "Nothing compared",
}
_MOST_NAMED = 20
_ASK_EVERY_SECS = 1
_OPTIONS = {
    "lower_is_better": o.repeatable("--lower-is-better", metavar="KEY", help="Scores such as a cost."),
    **o.RUN_FILTERS,
    "all_tasks": Annotated[
        bool | None, o.flag("--all-tasks", "The gate needs each of the baseline's tasks.")
    ],
    "some_tasks": Annotated[
        bool | None, o.flag("--some-tasks", "The gate lets over a tenth of the baseline's tasks be missing.")
    ],
    "measures": o.repeatable("--measure", help="Also compare this, such as run/cost_usd."),
    "featured_keys": o.repeatable("--only", metavar="KEY", help="Compare these scores, and no other."),
}


@o.with_options(_OPTIONS)
def compare(
    *,
    baseline: Annotated[str, o.valued("NAME", "With --by time: FROM..TO, as in 14d..7d.")],
    candidate: Annotated[str, o.valued("NAME", "With --by time: FROM..TO, as in 7d..")],
    by: o.By = "release",
    query: o.Given,
    gate: Annotated[
        bool, o.flag("--fail-on-regression", "Exit 1 if it is clearly worse, and 6 if that cannot be told.")
    ] = False,
    wait: Annotated[
        int, typer.Option(metavar="SECS", min=0, help="First wait this long at most for scores.")
    ] = 0,
    markdown: Annotated[bool, o.flag("--markdown", "Print a summary for a pull request.")] = False,
    as_json: o.Json = False,
) -> None:
    """Times are when the sessions ran."""
    if as_json and markdown:
        raise CommandError("give --json or --markdown, not both", Exit.USAGE)
    sides = {"baseline": o.parse_side(by, baseline), "candidate": o.parse_side(by, candidate)}
    query |= {"by": by, **sides, "time_field": "started_at"}
    api, deadline = TerminalApi(), time.monotonic() + wait
    while not _is_settled(comparison := api.compare(**query)) and time.monotonic() < deadline:
        time.sleep(_ASK_EVERY_SECS)

    if as_json:
        print_json(api.last_json())
    elif markdown:
        _print_markdown(comparison, query, _explain_first_regression(api, comparison, query))
    else:
        print_table(_HEADINGS, map(_styled_cells, comparison.compared), "The sides have no score in common.")
        for note in (*_explain_first_regression(api, comparison, query), *_notes(comparison)):
            print_line(note)
    if gate and comparison.gate.outcome in _EXITS_BY_OUTCOME:
        raise CommandError("; ".join(comparison.gate.reasons), _EXITS_BY_OUTCOME[comparison.gate.outcome])


def _is_settled(comparison: Comparison) -> bool:
    """A run of the baseline that crashed long ago is not worth waiting for."""
    has_runs = comparison.sessions.baseline and comparison.sessions.candidate
    return bool(has_runs and not comparison.unscored.candidate and not comparison.waiting.baseline)


def _explain_first_regression(api: Api, comparison: Comparison, query: o.Given) -> list[str]:
    """Returns the top finding for the first score that is worse, if there is such a score and finding."""
    if not (worse := [score.key for score in comparison.compared if score.verdict == "worse"]):
        return []
    filters = {name: value for name, value in query.items() if name in ExplainQuery.model_fields}
    findings = api.explain(**filters, measure=worse[0], quotes=False).findings
    return [f"Why? {finding.sentence}" for finding in findings[:1]]


def _cells(score: ScoreComparison) -> list[str | None]:
    old, new = format_together(score.key, score.baseline.avg or 0, score.candidate.avg or 0)
    interval = " to ".join(format_change(score.key, end) for end in score.interval or ())
    return [
        score.key,
        f"{old} ({score.baseline.count:,})",
        f"{new} ({score.candidate.count:,})",
        format_change(score.key, score.difference or 0),
        interval + " (paired)" * score.paired if interval else None,
        score.verdict.replace("_", " "),
    ]


def _styled_cells(score: ScoreComparison) -> list[object]:
    *figures, verdict = _cells(score)
    is_a_guess = score.verdict == "better" and score.direction_assumed
    return [*figures, styled(verdict, "" if is_a_guess else _STYLES_BY_VERDICT.get(score.verdict, ""))]


def _notes(comparison: Comparison) -> Iterator[str]:
    for score in comparison.compared:
        if score.direction_assumed and score.verdict in _STYLES_BY_VERDICT:
            yield f"{score.key}: higher is assumed to be better. If not, pass --lower-is-better, or define the measure."
        if score.tasks:
            several = len({one.agent_id for one in score.task_changes}) > 1
            changes = (one for one in score.task_changes if one.is_worse)
            worse = [one.task_id + f" ({one.agent_id})" * several for one in changes]
            named = ", ".join(worse[:_MOST_NAMED]) + ", ..." * (len(worse) > _MOST_NAMED)
            counts = f"{len(score.better_tasks):,} better and {len(score.worse_tasks):,} worse"
            yield f"{score.key}: of {score.tasks:,} tasks, {counts}{': ' + named if named else '.'}"
        if score.baseline.pass_k and score.candidate.pass_k:
            pairs = enumerate(zip(score.baseline.pass_k, score.candidate.pass_k, strict=False), 1)
            chances = ", ".join(f"pass^{k} {old:.3f} to {new:.3f}" for k, (old, new) in pairs)
            yield f"{score.key}, over tasks: {chances}"
    yield from comparison.caveats
    yield from comparison.remarks()
    if any(side.cost_usd is not None for side in comparison.spend.values()):
        old, new = (
            format_dollars(side.cost_per_success_usd) + "+" * bool(side.unpriced_calls and side.successes)
            for side in comparison.spend.values()
        )
        yield f"Cost for each successful run: {old} to {new}."
    for label, count in (("Failed evaluations", comparison.failed), ("Unscored runs", comparison.unscored)):
        yield f"{label}: {count.baseline:,} in the baseline, {count.candidate:,} in the candidate."
    for key, reason in list(comparison.not_compared.items())[:_MOST_NAMED]:
        yield f"Not compared: {key} ({reason.replace('_', ' ').replace('only', 'only in the')})."
    if len(comparison.not_compared) > _MOST_NAMED:
        yield f"Not compared: {len(comparison.not_compared) - _MOST_NAMED:,} more."


def _escape_markdown(words: str | None) -> str:
    """A key or a task's id must become neither markup, a link nor a mention."""
    plain = re.sub(r"(@|#(?=\d)|:(?=//)|www(?=\.))", "\\1\u200b", printable(words or "-"))
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", plain)


def _print_markdown(comparison: Comparison, query: o.Given, findings: list[str]) -> None:
    sides = f"{_escape_markdown(query['candidate'])} against {_escape_markdown(query['baseline'])}"
    print(f"### {_TITLES_BY_OUTCOME[comparison.gate.outcome]}: {sides}\n")
    for reason in comparison.gate.reasons:
        print(f"**{_escape_markdown(reason)}**\n")
    for sentence in findings:
        print(f"{_escape_markdown(sentence)}\n")
    if comparison.compared:
        for row in (_HEADINGS, ["---"] * len(_HEADINGS), *map(_cells, comparison.compared)):
            print(f"| {' | '.join(map(_escape_markdown, row))} |")
        print()
    for note in _notes(comparison):
        print(f"- {_escape_markdown(note)}")
