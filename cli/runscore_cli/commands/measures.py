"""`runscore measures` and `runscore alerts`."""

from typing import Annotated

import typer

from runscore_cli import options as o
from runscore_cli.display import format_utc, print_json, print_table, report
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.label_values import LabelKind
from runscore_contracts.limits import MAX_SCORE_KEYS

_DIRECTIONS = {True: "lower", False: "higher", None: "higher (assumed)"}
_DEFINITION = {
    "lower_is_better": Annotated[bool | None, typer.Option("--lower-is-better/--higher-is-better")],
    "label_kind": Annotated[LabelKind | None, typer.Option(help="The values that label/KEY takes.")],
    "low": Annotated[float | None, typer.Option(help="The bottom of its scale.")],
    "high": Annotated[float | None, typer.Option(help="The top.")],
    "green": Annotated[float | None, typer.Option(help="Green at this or better.")],
    "amber": Annotated[float | None, typer.Option(help="Amber at this or better.")],
}


@o.with_options(_DEFINITION)
def measures(
    name: Annotated[
        str | None, typer.Argument(help="The measure to define. Without it, all are listed.")
    ] = None,
    *,
    definition: o.Given,
    clear: Annotated[bool, o.flag("--clear", "Take away what people have set.")] = False,
    as_json: o.Json = False,
) -> None:
    if (definition or clear) and (name is None or (definition and clear)):
        raise typer.BadParameter("give a measure's name, and either its definition or --clear")
    api = TerminalApi()
    if name is not None and clear:
        api.define_measure(name)
    elif name is not None and definition:
        if name not in api.load_reading().definitions:
            report(f"No session has {name} yet. Is it spelt rightly?")
        api.change_measure(name, **definition)

    found = [one for one in api.measures() if name in (None, one.name)]
    if name is not None and not found:
        raise CommandError("no measure has that name", Exit.NOT_FOUND)
    if as_json:
        as_sent = [one for one in api.last_json()["measures"] if name in (None, one["name"])]
        return print_json({"measures": as_sent})
    if len(found) > MAX_SCORE_KEYS:
        advice = "Name one, or use --json for them all."
        report(f"These are {MAX_SCORE_KEYS:,} of {len(found):,} measures. {advice}")
    rows = []
    for one in found[:MAX_SCORE_KEYS]:
        better = _DIRECTIONS[one.lower_is_better] if one.kind == "number" else "(text)"
        name_and_kind = f"{one.name} (yes or no)" if one.label_kind == LabelKind.YES_NO else one.name
        rows.append((name_and_kind, better, one.low, one.high, one.green, one.amber, one.defined_by))
    headings = "measure", "better", "low", "high", "green", "amber", "defined by"
    return print_table(headings, rows, "There is no measure yet.")


def alerts(as_json: o.Json = False) -> None:
    api = TerminalApi()
    found = api.alerts()
    if as_json:
        return print_json(api.last_json())
    rows = []
    for one in found:
        why = f". Why? {one.why}" if one.why else ""
        rows.append((format_utc(one.started_at), one.dashboard_name, one.message + why))
    return print_table(("since (UTC)", "dashboard", "alert"), rows, "No alert is on.")
