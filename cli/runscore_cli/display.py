"""Draws for a terminal. Stored text is never markup, and its control characters never reach the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeVar

import typer
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from runscore_cli.failure import CommandError, printable

STYLES_BY_TONE = {"good": "green", "warn": "yellow", "bad": "red", "plain": ""}
ROWS_AT_ONCE = 1000

_PIPE_COLUMNS = 10_000

Item = TypeVar("Item")


def console() -> Console:
    """In a pipe nothing is folded, so that `grep` finds a whole id."""
    width = None if sys.stdout.isatty() else _PIPE_COLUMNS
    return Console(markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Draws a bar on standard error, at a terminal only. Gives the function that says how far the work is."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=total or None)
        yield lambda completed: progress.update(task, completed=completed)


def stdout_takes_unicode() -> bool:
    return "utf" in sys.stdout.encoding.lower()


def print_line(line: str) -> None:
    print(printable(line))


def report(line: str) -> None:
    """Prints a line on standard error."""
    print(printable(line), file=sys.stderr, flush=True)


def confirm_at_terminal(question: str) -> None:
    """Ends the command unless the answer is yes. A script is not asked."""
    if sys.stdin.isatty():
        typer.confirm(printable(question), abort=True, err=True)


def write_output(parts: Iterable[bytes], output: Path | None) -> None:
    """Writes to a file, or without one to standard output."""
    if output is None:
        sys.stdout.buffer.writelines(parts)
        return
    try:
        with output.open("wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror}") from None


def in_parts(items: Iterable[Item]) -> Iterator[list[Item]]:
    """A long list is printed as it comes, so that it takes no more memory than a short one."""
    rest = iter(items)
    while part := list(islice(rest, ROWS_AT_ONCE)):
        yield part


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def print_json_list(name: str, rows: Iterable[object]) -> None:
    """Prints `{name: rows}` as `print_json` would, a part at a time."""
    parts = in_parts(rows)
    first = next(parts, [])
    if len(first) < ROWS_AT_ONCE:
        return print_json({name: first})
    print(json.dumps({name: first}).removesuffix("]}"), end="")
    for part in parts:
        print(",", json.dumps(part)[1:-1], end="")
    return print("]}", flush=True)


def styled(value: object, style: str = "") -> Text:
    return Text("-" if value is None else printable(str(value)), style)


def format_utc(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%d %H:%M:%S") if moment else None


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]], when_empty: str = "") -> None:
    names, is_first = list(map(printable, headings)), True
    draw = _draw_table if sys.stdout.isatty() else _print_columns
    for part in in_parts([cell if isinstance(cell, Text) else styled(cell) for cell in row] for row in rows):
        draw(names, part, is_first)
        is_first = False
    if is_first and when_empty:
        print(when_empty)


def _draw_table(headings: list[str], rows: list[list[Text]], is_first: bool) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_header=is_first, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def _print_columns(headings: list[str], rows: list[list[Text]], is_first: bool) -> None:
    """A pipe needs no folding or colour, and working those out takes a millisecond a row."""
    lines = [headings, *([cell.plain for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    head, *body = ("   ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)
    rule = "─" if stdout_takes_unicode() else "-"
    print(*([head, rule * (sum(widths) + 3 * len(widths) - 3)] if is_first else []), *body, sep="\n")
