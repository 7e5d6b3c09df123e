"""Writes CSV that a spreadsheet opens rightly and never runs as a formula."""

import csv
import io
import json
from collections.abc import Iterable
from datetime import datetime

from runscore_contracts.times import format_time

BYTE_ORDER_MARK = "\ufeff"
"""Without this mark at its start, Excel reads the file in the machine's own code page."""


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_safe_cell_value, row) for row in rows)
    return text.getvalue()


def _safe_cell_value(value: object) -> object:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if is_formula else value
    return value
