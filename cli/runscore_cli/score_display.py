"""Draws scores as figures and coloured bars."""

import json
import sys
from collections.abc import Iterable

from rich.text import Text

from runscore_cli.display import STYLES_BY_TONE, print_line, print_table, stdout_takes_unicode, styled
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import DEFAULT_EVALUATOR, TrialResult
from runscore_contracts.measures import measure_name
from runscore_contracts.reading import MeasureRules
from runscore_contracts.sessions import Session

_BAR_CELLS = 10
_MOST_SCORES = 20


def figure_and_bar(name: str, value: object, reading: MeasureRules) -> tuple[str, Text]:
    """The bar is blank unless the value is a number and its measure has a scale."""
    blank = Text(" " * _BAR_CELLS)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "-" if value is None else json.dumps(value, ensure_ascii=False), blank
    if abs(value) >= 1e300:
        return "huge", blank
    reading = reading if name in reading.unbounded else reading.with_values_in_view([(name, value)])
    figure = reading.format(name, value)
    if not (scale := reading.scale(name)):
        return figure, blank
    filled = round(_BAR_CELLS * min(max((value - scale[0]) / (scale[1] - scale[0]), 0), 1))
    full, empty = "█░" if stdout_takes_unicode() else "#."
    colour = STYLES_BY_TONE[reading.tone(name, value)]
    return figure, Text.assemble((full * filled, colour), (empty * (_BAR_CELLS - filled), "dim"))


def _join_lines(lines: Iterable[Text]) -> Text:
    return Text("\n" if sys.stdout.isatty() else "  ").join(lines)


def draw_scores(evaluation: Evaluation, reading: MeasureRules) -> Text:
    if evaluation.error:
        return styled(evaluation.error, "red")
    lines = []
    pairs = list((evaluation.scores or {}).items())
    for key, value in pairs[:_MOST_SCORES]:
        name = measure_name(evaluation.evaluator, key)
        figure, bar = figure_and_bar(name, value, reading)
        lines.append(Text.assemble(bar, " ", styled(f"{figure} {name}")))
    if len(pairs) > _MOST_SCORES:
        lines.append(styled(f"and {len(pairs) - _MOST_SCORES:,} more, which --json has", "dim"))
    return _join_lines(lines)


def draw_standings(session: Session, reading: MeasureRules) -> Text:
    """Draws each evaluator's scores of the session, or why it has none."""
    lines = []
    for name, standing in session.evaluators.items():
        whose = "" if list(session.evaluators) == [DEFAULT_EVALUATOR] else f"{name}: "
        if latest := standing.latest:
            lines.append(Text.assemble(whose if latest.error else "", draw_scores(latest, reading)))
        elif whose:
            lines.append(styled(whose + standing.state.replace("_", " "), "dim"))
        if standing.last_done:
            lines += styled("earlier:", "dim"), draw_scores(standing.last_done, reading)
    return _join_lines(lines)


def print_result(result: Evaluation | TrialResult, reading: MeasureRules | None = None) -> None:
    """Prints one result in full, with its summary and its reasoning."""
    for line in filter(None, (result.error, result.summary)):
        print_line(line)
    reasoning = result.reasoning or {}
    evaluator = result.evaluator if isinstance(result, Evaluation) else DEFAULT_EVALUATOR
    rows = []
    for key, value in (result.scores or {}).items():
        drawn = figure_and_bar(measure_name(evaluator, key), value, reading or MeasureRules({}))
        rows.append((key, *drawn, reasoning.get(key)))
    print_table(("score", "value", "", "reasoning"), rows)
