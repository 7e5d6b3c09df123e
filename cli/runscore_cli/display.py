"""Draws for a terminal. Stored text is never markup, and its control characters never reach the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice, zip_longest
from typing import TypeVar

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from runscore_cli.failure import printable
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import DEFAULT_EVALUATOR, TrialResult
from runscore_contracts.measures import name_of
from runscore_contracts.reading import Reading
from runscore_contracts.sessions import Session
from runscore_domain.next_step import Result

_BAR_CELLS = 10
_MOST_SCORES = 20
_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "plain": ""}
_PIPE_COLUMNS = 10_000
_ROWS_AT_ONCE = 1000

T = TypeVar("T")


def console() -> Console:
    """In a pipe nothing is folded, so that `grep` finds a whole id."""
    width = None if sys.stdout.isatty() else _PIPE_COLUMNS
    return Console(markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Drawn on standard error, and only at a terminal. Gives the function that says how far the work is."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=total or None)
        yield lambda completed: progress.update(task, completed=completed)


def _takes_unicode() -> bool:
    return "utf" in sys.stdout.encoding.lower()


def report(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def in_parts(items: Iterable[T]) -> Iterator[list[T]]:
    """A long list is printed as it comes, so that it takes no more memory than a short one."""
    rest = iter(items)
    while part := list(islice(rest, _ROWS_AT_ONCE)):
        yield part


def print_json_list(name: str, rows: Iterable[object]) -> None:
    """As `print_json` of an object with that one field."""
    parts = in_parts(rows)
    first = next(parts, [])
    if len(first) < _ROWS_AT_ONCE:
        return print_json({name: first})
    print(json.dumps({name: first}).removesuffix("]}"), end="")
    for part in parts:
        print(",", json.dumps(part)[1:-1], end="")
    return print("]}", flush=True)


def text(value: object, style: str = "") -> Text:
    return Text("-" if value is None else printable(str(value)), style)


def utc_time(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%d %H:%M:%S") if moment else None


def figure(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "-" if value is None else json.dumps(value, ensure_ascii=False)
    if value == 0 or 0.005 <= value <= 1:
        return f"{value:.2f}"
    return f"{value:,.6g}" if abs(value) < 1e300 else "huge"


def drawn(key: str, value: object, reading: Reading) -> tuple[str, Text]:
    """Its figure, and its bar if it has a scale."""
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) >= 1e300:
        return figure(value), Text(" " * _BAR_CELLS)
    reading = reading.over([(key, value)]) if key not in reading.unbounded else reading
    written = reading.written(key, value, figure(value))
    if not (scale := reading.scale(key)):
        return written, Text(" " * _BAR_CELLS)
    filled = round(_BAR_CELLS * min(max((value - scale[0]) / (scale[1] - scale[0]), 0), 1))
    full, empty = "█░" if _takes_unicode() else "#."
    colour = _COLOURS[reading.tone(key, value)]
    return written, Text.assemble((full * filled, colour), (empty * (_BAR_CELLS - filled), "dim"))


def _lines(lines: Iterable[Text]) -> Text:
    return Text("\n" if sys.stdout.isatty() else "  ").join(lines)


def scores(evaluation: Evaluation, reading: Reading) -> Text:
    if evaluation.error:
        return text(evaluation.error, "red")
    lines = []
    pairs = list((evaluation.scores or {}).items())
    for key, value in pairs[:_MOST_SCORES]:
        name = name_of(evaluation.evaluator, key)
        written, bar = drawn(name, value, reading)
        lines.append(Text.assemble(bar, " ", text(f"{written} {name}")))
    if len(pairs) > _MOST_SCORES:
        lines.append(text(f"and {len(pairs) - _MOST_SCORES:,} more, which --json has", "dim"))
    return _lines(lines)


def standings(session: Session, reading: Reading) -> Text:
    """Each evaluator's scores, or why it has none."""
    lines = []
    for name, standing in session.evaluators.items():
        whose = "" if list(session.evaluators) == [DEFAULT_EVALUATOR] else f"{name}: "
        if standing.latest:
            lines.append(
                Text.assemble(whose if standing.latest.error else "", scores(standing.latest, reading))
            )
        elif whose:
            lines.append(text(whose + standing.state.replace("_", " "), "dim"))
        if standing.last_done:
            lines += text("earlier:", "dim"), scores(standing.last_done, reading)
    return _lines(lines)


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]], when_empty: str = "") -> None:
    names, is_first = list(headings), True
    draw = _draw_table if sys.stdout.isatty() else _print_columns
    for part in in_parts([cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows):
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
    rule = "─" if _takes_unicode() else "-"
    print(*([head, rule * (sum(widths) + 3 * len(widths) - 3)] if is_first else []), *body, sep="\n")


def print_result(evaluation: Evaluation | Result | TrialResult, reading: Reading | None = None) -> None:
    """One evaluation in full."""
    for line in (evaluation.error, evaluation.summary):
        if line:
            console().print(text(line))
    reasoning = evaluation.reasoning or {}
    whose = evaluation.evaluator if isinstance(evaluation, Evaluation) else DEFAULT_EVALUATOR
    rows = (
        (key, *drawn(name_of(whose, key), value, reading or Reading({})), reasoning.get(key))
        for key, value in (evaluation.scores or {}).items()
    )
    print_table(("score", "value", "", "reasoning"), rows)
