"""The commands that run Runscore."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from runscore_cli import options as o

app = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]
DataDir = Annotated[
    Path | None, typer.Option(parser=o.path, metavar="DIR", help="Where the private servers keep their data.")
]
Install = Annotated[bool, typer.Option("--install", help="Install Postgres and NATS if they are missing.")]


class ServiceName(StrEnum):
    INGEST = "ingest"
    SCHEDULER = "scheduler"
    DISPATCHER = "dispatcher"
    QUERY = "query"


@app.command()
def up(
    host: Host = "127.0.0.1", port: Port = 8080, data_dir: DataDir = None, install: Install = False
) -> None:
    """Run all four services on one port.

    Starts a private Postgres unless DATABASE_URL is set, and a private NATS unless NATS_URL is.
    """
    from runscore_cli.local.stack import StackOptions, run_up

    run_up(StackOptions("up", host, port, data_dir, install))


@app.command()
def demo(
    host: Host = "127.0.0.1",
    port: Port = 8080,
    data_dir: DataDir = None,
    install: Install = False,
    exit_when_scored: Annotated[bool, typer.Option("--exit", help="Stop once the runs are scored.")] = False,
) -> None:
    """Run `up` with the reference evaluator and simulated agents."""
    from runscore_cli.demo.show import run_demo
    from runscore_cli.local.stack import StackOptions

    run_demo(StackOptions("demo", host, port, data_dir, install), exit_when_scored=exit_when_scored)


@app.command()
def serve(service: ServiceName, host: Host = "127.0.0.1", port: Port = 8080) -> None:
    """Run one service. Any number of copies may run."""
    from runscore_cli.serving import run_service

    run_service(service, host, port)


@app.command()
def migrate() -> None:
    """Bring the schema and the streams up to date."""
    from runscore_cli.serving import run_migration

    run_migration()


@app.command()
def judge(
    rubrics: Annotated[
        list[str], typer.Argument(help="TOML files, or helpfulness, groundedness, tool_use, safety.")
    ],
    base_url: Annotated[
        str | None, typer.Option(envvar="OPENAI_BASE_URL", help="An OpenAI-compatible API.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="In place of the rubric's.")] = None,
    host: Host = "127.0.0.1",
    port: Port = 9000,
    defer_after: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for the model before deferring.")
    ] = 5,
    concurrency: Annotated[int, typer.Option(min=1, help="The most calls to the model at once.")] = 8,
) -> None:
    """Serve an evaluator that asks a model about a rubric."""
    from runscore_cli.judging import run_judge

    run_judge(rubrics, base_url, model, host, port, defer_after, concurrency)
