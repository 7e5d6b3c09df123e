"""`runscore breakdown`, `failures` and `explain`."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from runscore_cli.client.api import connect
from runscore_cli.display import print_json, print_table, utc_time
from runscore_cli.failure import CommandError, Exit, printable
from runscore_contracts.causes import Breakdown, Explanation, FailureGroup, Rest
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.figures import brief, percent, telling_apart
from runscore_contracts.money import dollars


def show_breakdown(query: dict[str, Any], *, as_json: bool) -> None:
    found = connect().read("/breakdown", **query)
    if as_json:
        return print_json(found)
    breakdown = Breakdown.model_validate(found)
    named: list[tuple[str, Rest]] = [(one.label or one.value or "(none)", one) for one in breakdown.groups]
    named += [("(all the others)", breakdown.other)] if breakdown.other else []
    rows = ((name, f"{one.sessions:,}", *(_mean(key, one) for key in one.measures)) for name, one in named)
    return print_table(
        (printable(query["by"]), "sessions", *map(printable, breakdown.measures)), rows, "No session matches."
    )


def _mean(name: str, group: Rest) -> str | None:
    figures = group.measures[name]
    if name != "run/cost_usd":
        return None if figures.avg is None else f"{brief(figures.avg)} of {figures.count:,}"
    parts = (
        [f"{dollars(figures.avg)} of {figures.count:,}, {dollars(figures.sum)} in all"]
        if figures.count
        else []
    )
    parts += [f"unpriced calls in {group.unpriced_sessions:,}"] if group.unpriced_sessions else []
    return ", ".join(parts) or None


def show_failures(query: dict[str, Any], limit: int | None, *, as_json: bool) -> None:
    rows = list(connect().rows("/failures", "groups", limit, **query))
    if as_json:
        return print_json({"groups": rows})
    return print_table(
        (
            "id",
            "runs",
            "events",
            "kind",
            "tool",
            "failure",
            "first release",
            "last seen (UTC)",
            "state",
            "example",
        ),
        (
            (
                one.id,
                f"{one.sessions:,} ({percent(one.share)})",
                one.events,
                one.kind,
                one.tool,
                ": ".join(dict.fromkeys(filter(None, (one.error_type, one.title)))) or None,
                one.first_release,
                utc_time(one.last_seen),
                one.state,
                one.examples[0].session_id,
            )
            for one in map(FailureGroup.model_validate, rows)
        ),
        "No failure matches.",
    )


def mark_failures(ids_by_state: dict[str, list[str]]) -> None:
    api = connect()
    for state, ids in ids_by_state.items():
        for group_id in ids:
            api.call(
                "PATCH", f"/failures/{quote(group_id, safe='', errors='replace')}", json={"state": state}
            )
            print(f"{printable(group_id)} is {state}.")


def show_explanation(query: dict[str, Any], *, as_json: bool) -> None:
    found = connect().read("/explain", **query)
    return print_json(found) if as_json else print_explanation(Explanation.model_validate(found))


def print_explanation(explanation: Explanation, *, with_commands: bool = True) -> None:
    if explanation.avg is None:
        whose = "of the candidate " * (explanation.baseline_avg is not None)
        raise CommandError(f"no session {whose}matches that has the measure", Exit.NOT_FOUND)
    means = [mean for mean in (explanation.baseline_avg, explanation.avg) if mean is not None]
    average = (
        "went from {} to {}".format(*telling_apart(*means))
        if len(means) > 1
        else f"averages {brief(means[0])}"
    )
    print(printable(f"{explanation.measure} {average} over {explanation.sessions:,} runs."))
    for remark in explanation.remarks:
        print(printable(remark))
    for place, finding in enumerate(explanation.findings, 1):
        print(printable(f"{place}. {finding.sentence}"))
        if with_commands:
            print(printable(f"   runscore sessions {shlex.join(as_options(finding.filters))}"))
    verdict = "These are associations" if explanation.findings else "Nothing stands out"
    print(f"{verdict}. Conditions and pairs tried: {explanation.tried:,}.")
    if explanation.direction_assumed:
        print("Higher is assumed to be better.")


_OPTIONS = {
    **{name: dimension.options[-1] for name, dimension in DIMENSIONS.items()},
    "score_filters": "--score",
    "session_id": "--session",
    "evaluation_state": "--state",
    "ts_from": "--since",
    "ts_to": "--until",
}


def as_options(filters: Mapping[str, str | list[str]]) -> Iterator[str]:
    for name, values in filters.items():
        option = _OPTIONS.get(name, "--" + name.replace("_", "-"))
        yield from (f"{option}={value}" for value in ([values] if isinstance(values, str) else values))
