"""`runscore breakdown`, `failures` and `explain`, which say why runs fail and what they cost."""

from typing import Annotated

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import format_utc, print_json, print_json_list, print_line, print_table
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.causes import Explanation, FailureGroup, Rest
from runscore_contracts.dimensions import COMPARED
from runscore_contracts.figures import format_measure, format_percent, format_together

_MEASURES = o.repeatable("--measure", "--measures", "-m", help="Which to show.")
_STATES = o.repeatable("--only", metavar="STATE", help="Only open, resolved or muted groups.")


@o.with_options({"measures": _MEASURES, **o.SESSION_FILTERS})
def breakdown(
    by: Annotated[str, o.valued("WHAT", f"{', '.join(COMPARED)}, tag:KEY or score:KEY.")],
    query: o.Given,
    limit: o.Limit = 20,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    found = api.breakdown(**query, by=by, limit=limit)
    if as_json:
        return print_json(api.last_json())
    groups: list[tuple[str, Rest]] = [(one.label or one.value or "(none)", one) for one in found.groups]
    groups += [("(all the others)", found.other)] if found.other else []
    rows = (
        (label, f"{group.sessions:,}", *(_describe_mean(name, group) for name in group.measures))
        for label, group in groups
    )
    print_table((by, "sessions", *found.measures), rows, "No session matches.")
    return (
        print_line("Each model has its own part of a session's cost and tokens.") if by == "model" else None
    )


def _describe_mean(name: str, group: Rest) -> str | None:
    figures = group.measures[name]
    parts = [] if figures.avg is None else [f"{format_measure(name, figures.avg)} of {figures.count:,}"]
    if name == "run/cost_usd":
        parts += [f"{format_measure(name, figures.sum or 0)} in all"] if figures.count else []
        parts += [f"unpriced calls in {group.unpriced_sessions:,}"] if group.unpriced_sessions else []
    return ", ".join(parts) or None


@o.with_options({"state": _STATES, **o.SESSION_FILTERS})
def failures(
    *,
    resolve: Annotated[o.Many, o.valued("ID", "It opens again if a newer run has it.")] = None,
    mute: Annotated[o.Many, o.valued("ID", "It raises no alert.")] = None,
    reopen: Annotated[o.Many, typer.Option(metavar="ID")] = None,
    filters: o.Given,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    api = Api()
    if resolve or mute or reopen:
        for state, group_ids in {"resolved": resolve, "muted": mute, "open": reopen}.items():
            for group_id in group_ids or []:
                api.change_failure(group_id, state=state)
                print_line(f"{group_id} is {state}.")
        return None
    listing = api.failures(**filters, limit=None if everything else limit)
    if as_json:
        return print_json_list("groups", listing.json_rows())
    what = "id", "runs", "events", "kind", "tool", "failure"
    headings = *what, "first release", "last seen (UTC)", "state", "example"
    return print_table(headings, map(_failure_cells, listing), "No failure matches.")


def _failure_cells(group: FailureGroup) -> tuple[object, ...]:
    title = ": ".join(dict.fromkeys(filter(None, (group.error_type, group.title)))) or None
    runs = f"{group.sessions:,} ({format_percent(group.share)})"
    what = group.id, runs, group.events, group.kind, group.tool, title
    return *what, group.first_release, format_utc(group.last_seen), group.state, group.examples[0].session_id


@o.with_options(o.SESSION_FILTERS)
def explain(
    measure: Annotated[str, typer.Argument(help="A score, or a measure such as run/cost_usd.")],
    *,
    baseline: Annotated[str | None, o.valued("NAME", "With --candidate, explains a change.")] = None,
    candidate: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    by: o.By = "release",
    lower_is_better: Annotated[bool, o.flag("--lower-is-better", "For a score such as a cost.")] = False,
    query: o.Given,
    as_json: o.Json = False,
) -> None:
    if baseline or candidate:
        query |= {"by": by, "baseline": o.parse_side(by, baseline), "candidate": o.parse_side(by, candidate)}
    api = TerminalApi()
    explanation = api.explain(**query, measure=measure, lower_is_better=[measure] * lower_is_better)
    print_json(api.last_json()) if as_json else print_explanation(explanation)


def print_explanation(explanation: Explanation, *, with_commands: bool = True) -> None:
    if explanation.avg is None:
        whose = "of the candidate " * (explanation.baseline_avg is not None)
        raise CommandError(f"no session {whose}matches that has the measure", Exit.NOT_FOUND)
    name, old, new = explanation.measure, explanation.baseline_avg, explanation.avg
    if old is None:
        average = f"averages {format_measure(name, new)}"
    else:
        average = "went from {} to {}".format(*format_together(name, old, new))
    print_line(f"{name} {average} over {explanation.sessions:,} runs.")
    for remark in explanation.remarks:
        print_line(remark)
    findings = [*explanation.improvements, *explanation.findings]
    for place, finding in enumerate(findings, 1):
        print_line(f"{place}. {finding.sentence}")
        if with_commands:
            print_line(f"   runscore sessions {o.format_as_options(finding.filters)}")
    verdict = "These are associations" if findings else "Nothing stands out"
    print(f"{verdict}. Conditions and pairs tried: {explanation.tried:,}.")
    if explanation.direction_assumed:
        print("Higher is assumed to be better.")
