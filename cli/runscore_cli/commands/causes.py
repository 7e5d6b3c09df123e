"""The commands that say why runs fail and what they cost."""

from typing import Annotated

import typer

from runscore_cli import options as o
from runscore_contracts.dimensions import COMPARED

app = typer.Typer()


@app.command()
@o.of_a_slice
def breakdown(
    by: Annotated[str, typer.Option(metavar="WHAT", help=f"{', '.join(COMPARED)}, tag:KEY or score:KEY.")],
    *,
    measure: Annotated[
        o.Many, typer.Option("--measure", "--measures", "-m", metavar="NAME", help="Which to show.")
    ] = None,
    filters: o.Filters,
    limit: o.Limit = 20,
    as_json: o.Json = False,
) -> None:
    """Group sessions by a dimension, with the mean of each measure."""
    from runscore_cli.client.causes import show_breakdown

    show_breakdown({**filters, "by": by, "measures": measure, "limit": limit}, as_json=as_json)


@app.command()
@o.of_a_slice
def failures(
    *,
    only: Annotated[
        o.Many, typer.Option(metavar="STATE", help="Only open, resolved or muted groups.")
    ] = None,
    resolve: Annotated[
        o.Many, typer.Option(metavar="ID", help="It opens again if a newer run has it.")
    ] = None,
    mute: Annotated[o.Many, typer.Option(metavar="ID", help="It raises no alert.")] = None,
    reopen: Annotated[o.Many, typer.Option(metavar="ID")] = None,
    filters: o.Filters,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List the failure groups, most sessions first; or change the state of some."""
    from runscore_cli.client.causes import mark_failures, show_failures

    if resolve or mute or reopen:
        mark_failures({"resolved": resolve or [], "muted": mute or [], "open": reopen or []})
    else:
        show_failures({**filters, "state": only}, None if everything else limit, as_json=as_json)


@app.command()
@o.of_a_slice
def explain(
    measure: Annotated[str, typer.Argument(help="A score, or a measure such as run/cost_usd.")],
    *,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --candidate, explains a change.")
    ] = None,
    candidate: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    by: o.By = "release",
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For a score such as a cost.")
    ] = False,
    filters: o.Filters,
    as_json: o.Json = False,
) -> None:
    """Say what goes with a worse measure, or where its change came from."""
    from runscore_cli.client.causes import show_explanation

    sides = (
        {"by": by, "baseline": o.side(by, baseline), "candidate": o.side(by, candidate)}
        if baseline or candidate
        else {}
    )
    query = {**filters, **sides, "measure": measure, "lower_is_better": [measure] * lower_is_better}
    show_explanation(query, as_json=as_json)
