"""`runscore evaluators`."""

from typing import Annotated

import typer

from runscore_cli import options as o

app = typer.Typer(help="List, add, try and change evaluators.")

Name = Annotated[str, typer.Argument(help="The evaluator's name.")]
Rubrics = Annotated[
    o.Many,
    typer.Option(
        "--rubric", metavar="FILE", help="Makes it a judge. A TOML file, or a shipped rubric's name."
    ),
]
Model = Annotated[str | None, typer.Option(help="A judge's, in place of the rubric's.")]
TokenEnv = Annotated[str | None, typer.Option(metavar="VARIABLE", help="The variable that holds its token.")]
Filters = Annotated[
    o.Many,
    typer.Option("--filter", metavar="NAME=VALUE", help="As in agent=airline. `none` takes them all away."),
]
Sample = Annotated[str | None, typer.Option(metavar="SHARE", help="As in 0.1 or 10%.")]
Settle = Annotated[float | None, typer.Option(metavar="SECS", help="Quiet to wait for after an end.")]
Most = Annotated[int | None, typer.Option(min=0, metavar="N", help="Over all dispatchers; 0 is no limit.")]
Folded = Annotated[bool | None, typer.Option("--folded/--full", help="The form of its transcripts.")]
Url = Annotated[str | None, typer.Option(help="A new one clears the token.")]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: o.Json = False) -> None:
    if context.invoked_subcommand is None:
        list_evaluators(as_json)


@app.command("list")
def list_evaluators(as_json: o.Json = False) -> None:
    """Each with its verdict."""
    from runscore_cli.client import evaluators

    evaluators.show_all(as_json=as_json)


@app.command()
def show(name: Name, as_json: o.Json = False) -> None:
    """One, with its coverage, latency and spend."""
    from runscore_cli.client import evaluators

    evaluators.show(name, as_json=as_json)


@app.command()
def add(
    name: Name,
    url: Annotated[
        str, typer.Argument(help="Of your evaluator, or of a judge's OpenAI-compatible provider.")
    ],
    *,
    rubric: Rubrics = None,
    model: Model = None,
    token_env: TokenEnv = None,
    filters: Filters = None,
    sample: Sample = None,
    settle: Settle = None,
    max_concurrency: Most = None,
    max_per_minute: Most = None,
    folded: Folded = None,
    as_json: o.Json = False,
) -> None:
    """Add one. It scores what ends from now on."""
    from runscore_cli.client import evaluators

    wanted = evaluators.Wanted(
        url, rubric, model, token_env, filters, sample, settle, max_concurrency, max_per_minute, folded
    )
    evaluators.add(name, wanted, as_json=as_json)


@app.command()
def change(
    name: Name,
    *,
    url: Url = None,
    rubric: Rubrics = None,
    model: Model = None,
    token_env: TokenEnv = None,
    filters: Filters = None,
    sample: Sample = None,
    settle: Settle = None,
    max_concurrency: Most = None,
    max_per_minute: Most = None,
    folded: Folded = None,
    as_json: o.Json = False,
) -> None:
    """Change what is given, and keep the rest."""
    from runscore_cli.client import evaluators

    wanted = evaluators.Wanted(
        url, rubric, model, token_env, filters, sample, settle, max_concurrency, max_per_minute, folded
    )
    evaluators.change(name, wanted, as_json=as_json)


@app.command("try")
def try_out(
    name: Annotated[str | None, typer.Argument(help="A saved evaluator; or give --url.")] = None,
    *,
    url: Url = None,
    rubric: Rubrics = None,
    model: Model = None,
    token_env: TokenEnv = None,
    filters: Filters = None,
    session: o.Sessions = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10, help="Of the latest runs.")] = 3,
    as_json: o.Json = False,
) -> None:
    """Send it a few stored sessions, and store nothing."""
    from runscore_cli.client import evaluators

    wanted = evaluators.Wanted(url, rubric, model, token_env, filters)
    evaluators.try_out(name, wanted, session or [], limit, as_json=as_json)


@app.command()
def pause(name: Name, as_json: o.Json = False) -> None:
    """Its work waits, and none is dropped."""
    from runscore_cli.client import evaluators

    evaluators.patch(name, {"paused": True}, as_json=as_json)


@app.command()
def resume(name: Name, as_json: o.Json = False) -> None:
    """End a pause."""
    from runscore_cli.client import evaluators

    evaluators.patch(name, {"paused": False}, as_json=as_json)


@app.command()
def delete(name: Name, yes: o.Yes = False) -> None:
    """Its results stay, and its waiting jobs go."""
    from runscore_cli.client import evaluators

    evaluators.delete(name, confirmed=yes)
