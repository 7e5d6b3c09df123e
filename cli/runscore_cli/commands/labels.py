"""The commands for labels, and for how well a score agrees with them."""

from pathlib import Path
from typing import Annotated

import typer

from runscore_cli import options as o

app, labels = typer.Typer(), typer.Typer()

Keys = Annotated[o.Many, typer.Option("--key", metavar="KEY", help="Only labels of these keys.")]
Authors = Annotated[o.Many, typer.Option("--author", metavar="NAME", help="Only those of these authors.")]
Sources = Annotated[o.Many, typer.Option("--source", metavar="SOURCE", help="reviewer, user or import.")]


@labels.callback(invoke_without_command=True)
def list_labels(
    context: typer.Context,
    session: o.Sessions = None,
    key: Keys = None,
    author: Authors = None,
    source: Sources = None,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List, import, export and delete what people say of runs."""
    if context.invoked_subcommand is None:
        from runscore_cli.client.labels import show_labels

        query = {"session_id": session, "key": key, "author": author, "source": source}
        show_labels(query, None if everything else limit, as_json=as_json)


@labels.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(parser=o.path, metavar="FILE", help="CSV or JSON Lines; - is standard input.")
    ],
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="In place of the file's.")] = None,
    column: Annotated[o.Many, typer.Option(metavar="NAME", help="The column that holds the labels.")] = None,
    author: Annotated[str | None, typer.Option(metavar="NAME", help="Where the file names none.")] = None,
    random: Annotated[
        bool, typer.Option("--random", help="The sessions were drawn at random from all.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the labels as they are read.")
    ] = False,
) -> None:
    """Import labels from a file."""
    from runscore_cli.client.labels import import_labels

    defaults = ({"author": author} if author else {}) | ({"random": True} if random else {})
    import_labels(file, key, column or [], defaults, dry_run=dry_run)


@labels.command()
def export(
    output: Annotated[Path | None, typer.Option("--output", "-o", parser=o.path, metavar="FILE")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="A file named .csv implies it.")] = False,
    key: Keys = None,
    author: Authors = None,
    source: Sources = None,
) -> None:
    """Write labels as JSON Lines or CSV, which import reads again."""
    from runscore_cli.client.labels import export_labels

    export_labels({"key": key, "author": author, "source": source}, output, as_csv=as_csv)


@labels.command()
def delete(
    session: o.Sessions = None, key: Keys = None, author: Authors = None, source: Sources = None
) -> None:
    """Delete the labels that match."""
    from runscore_cli.client.labels import delete_labels

    delete_labels({"session_id": session, "key": key, "author": author, "source": source})


@app.command()
@o.of_a_slice
def agreement(
    measure: Annotated[str, typer.Argument(metavar="SCORE", help="The score to check.")],
    *,
    label: Annotated[str | None, typer.Option(metavar="KEY", help="By default, the score's own key.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="N", help="A score from here up is a pass.")
    ] = None,
    label_threshold: Annotated[float | None, typer.Option(metavar="N", help="The same for a label.")] = None,
    random: Annotated[bool, typer.Option("--random", help="Only labels that were drawn at random.")] = False,
    save: Annotated[
        bool, typer.Option("--save", help="Use this label and these thresholds on dashboards.")
    ] = False,
    filters: o.Filters,
    as_json: o.Json = False,
) -> None:
    """Say how well a score agrees with people, and what rate they would give."""
    from runscore_cli.client.labels import show_agreement

    own = {"score": measure, "label": label, "threshold": threshold, "label_threshold": label_threshold}
    show_agreement({**filters, **own, "random": random}, save=save, as_json=as_json)
