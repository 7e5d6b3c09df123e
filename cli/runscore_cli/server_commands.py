"""The commands that need the server's package. Each imports it only when it runs, so that its help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from runscore_cli import options as o

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]
DataDir = Annotated[
    Path | None,
    typer.Option(parser=o.parse_path, metavar="DIR", help="Where the private servers keep their data."),
]
Install = Annotated[bool, typer.Option("--install", help="Install Postgres and NATS if they are missing.")]


class ServiceName(StrEnum):
    INGEST = "ingest"
    SCHEDULER = "scheduler"
    DISPATCHER = "dispatcher"
    QUERY = "query"


def up(
    host: Host = "127.0.0.1", port: Port = 8080, data_dir: DataDir = None, install: Install = False
) -> None:
    """Starts a private Postgres unless DATABASE_URL is set, and a private NATS unless NATS_URL is."""
    from runscore_cli.local.stack import StackOptions, run_up

    run_up(StackOptions("up", host, port, data_dir, install))


def demo(
    host: Host = "127.0.0.1",
    port: Port = 8080,
    data_dir: DataDir = None,
    install: Install = False,
    exit_when_scored: Annotated[bool, typer.Option("--exit", help="Stop once the runs are scored.")] = False,
) -> None:
    from runscore_cli.demo.show import run_demo
    from runscore_cli.local.stack import StackOptions

    run_demo(StackOptions("demo", host, port, data_dir, install), exit_when_scored=exit_when_scored)


def serve(service: ServiceName, host: Host = "127.0.0.1", port: Port = 8080) -> None:
    from runscore_cli.serving import run_service

    run_service(service, host, port)


def migrate() -> None:
    from runscore_cli.serving import run_migration

    run_migration()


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
    from runscore_cli.judging import run_judge

    run_judge(rubrics, base_url, model, host, port, defer_after, concurrency)


def try_(
    target: Annotated[str, typer.Argument(help="An evaluator's URL, or module:app.")],
    files: Annotated[list[Path], typer.Argument(help="Exported sessions, or folders of them.")],
    as_json: o.Json = False,
) -> None:
    """No Runscore server need be running."""
    from runscore_cli.replaying import try_evaluator

    try_evaluator(target, files, as_json=as_json)
