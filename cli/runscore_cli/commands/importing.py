"""`runscore import`."""

from pathlib import Path
from typing import Annotated

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import progress_bar
from runscore_cli.failure import CommandError, Exit
from runscore_cli.files.import_watcher import watch_and_import
from runscore_cli.files.importer import Importer, list_candidates
from runscore_cli.files.uploader import RunUploader

_PATHS_HELP = "Files, or folders to look through at any depth."


def import_(
    paths: Annotated[list[Path], typer.Argument(parser=o.parse_path, metavar="PATH...", help=_PATHS_HELP)],
    score: Annotated[
        bool, o.flag("--score", "Have evaluators score the runs, as if they were live.")
    ] = False,
    watch: Annotated[bool, o.flag("--watch", "Go on, and score each new turn as it ends.")] = False,
    dry_run: Annotated[bool, o.flag("--dry-run", "Say what was found, and send nothing.")] = False,
) -> None:
    """It reads Claude Code, Codex, Gemini CLI, opencode, ATIF, Inspect, Langfuse, LangSmith, Phoenix and MLflow."""
    if watch and dry_run:
        raise CommandError("--dry-run reads the files once, so it cannot go with --watch", Exit.USAGE)
    if Path("-") in paths:
        raise CommandError("import reads a file more than once, so it cannot take standard input", Exit.USAGE)
    if watch:
        return watch_and_import(paths, is_start_history=not score)
    for path in paths:
        if not path.exists():
            raise CommandError(f"{path} does not exist", Exit.NOT_FOUND)
    importer = Importer(None if dry_run else RunUploader(Api(), is_history=not score))
    files = importer.recognise(list_candidates(paths), named=set(paths))
    if not (files or importer.faults):
        raise CommandError(
            "found no file of a format that can be imported; see `runscore import -h`", Exit.NOT_FOUND
        )
    with progress_bar("Reading" if dry_run else "Importing", sum(file.size for file in files)) as show:
        importer.import_files(files, show)
    importer.print_summary()
    if importer.faults:
        raise CommandError("not everything could be imported; the causes are above")
    return None
