"""Reads labels from a CSV or JSON Lines file, as people and spreadsheets save one."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from runscore_cli.failure import CommandError, Exit
from runscore_contracts import records
from runscore_contracts.label_values import fold_label_key, parse_label_value

_HEADINGS_BY_FIELD = {
    "session_id": ("sessionid", "session"),
    "key": ("key",),
    "value": ("value",),
    "comment": ("comment", "comments", "note", "notes", "reason"),
    "author": ("author", "reviewer", "annotator", "labeller", "labeler"),
    "source": ("source",),
    "random": ("random",),
    "drawn": ("drawn",),
    "slice": ("slice",),
}
_FIELDS_BY_HEADING = {name: field for field, names in _HEADINGS_BY_FIELD.items() for name in names}
# An export has these columns too, and they hold no label.
_PASSED_OVER = ("id", "updatedat", "")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@\t\r-])")
_SUMMARY_ROW = re.compile(r"(?:grand )?total|sum|average|mean", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\s*-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))\s*%?\s*")

Row = dict[str, Any]


class LabelFile(NamedTuple):
    labels: list[tuple[int, Row]]
    """Each label comes with its line number."""
    problems: list[tuple[int, str]]
    blanks: int


def _normalise_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _read_json_rows(content: bytes, problems: list[tuple[int, str]]) -> Iterator[tuple[int, Row]]:
    for line, text in records.split_into_records(content):
        try:
            row = json.loads(text)
            yield from ((line, dict(one)) for one in row.get("labels", [row]))
        except (ValueError, TypeError, AttributeError):
            problems.append((line, "it is not a JSON object"))


def _number_rows(reader: Any, above: int, problems: list[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    line = above + 1
    try:
        for row in reader:
            yield line, row
            line = above + reader.line_num + 1
    except csv.Error:
        reason = "a quotation mark is not closed at the end of its cell, so the rest was not read"
        problems.append((line, reason))


def _is_header(row: list[str]) -> bool:
    return len(row) > 1 and any(_normalise_name(cell) in _HEADINGS_BY_FIELD["session_id"] for cell in row)


def _read_csv_rows(text: str, problems: list[tuple[int, str]]) -> Iterator[tuple[int, Row]]:
    """The header is the first row that names the sessions' column, with whichever separator shows it."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        if (header := next(filter(_is_header, reader), None)) is None:
            continue
        counts = Counter(map(_normalise_name, header))
        if twice := [name for name, count in counts.items() if name and count > 1]:
            raise CommandError(f"two columns are named {twice[0]}", Exit.USAGE)
        # From here on, a quotation mark that is never closed must not swallow the rows after it.
        rest = islice(io.StringIO(text, newline=""), above := reader.line_num, None)
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        for line, row in _number_rows(reader, above, problems):
            if any(cell.strip() for cell in row[len(header) :]):
                advice = f"put quotation marks around any that has a {delimiter!r} in it"
                problems.append((line, f"it has more cells than the header; {advice}"))
            elif any(cell.strip() for cell in row) and row != header:
                cells = (_FORMULA_GUARD.sub("", cell).strip() for cell in row)
                yield line, dict(zip(map(str.strip, header), cells, strict=False))
        return
    raise CommandError("no row names a column session_id beside another", Exit.USAGE)


def _value_columns(names: list[str], wanted: list[str]) -> list[str]:
    by_normal_name = {_normalise_name(name): name for name in names}
    if missing := [one for one in wanted if _normalise_name(one) not in by_normal_name]:
        raise CommandError(f"no column is named {missing[0]}; there are {', '.join(names)}", Exit.USAGE)
    others = [name for name in names if _normalise_name(name) not in (*_FIELDS_BY_HEADING, *_PASSED_OVER)]
    if wanted or "value" in by_normal_name:
        return [by_normal_name[_normalise_name(one)] for one in wanted or ["value"]]
    if len(others) != 1:
        choices = ", ".join(others or names)
        raise CommandError(f"say with --column which holds the labels: {choices}", Exit.USAGE)
    return others


def _read_label(row: Row, column: str, key: str | None, decimal_mark: str | None) -> Row:
    label = {
        field: one
        for name, one in row.items()
        if (field := _FIELDS_BY_HEADING.get(_normalise_name(name))) and one not in ("", None)
    }
    label["key"] = key or label.get("key") or (None if _normalise_name(column) == "value" else column)
    if not label["key"]:
        raise ValueError("it has no key; give the labels one with --key")
    label["value"] = row[column]
    for field in ("value", "random"):
        if isinstance(label.get(field), str):
            label[field] = parse_label_value(label[field], decimal_mark)
    if isinstance(label.get("slice"), str):
        label["slice"] = json.loads(label["slice"])
    if isinstance(label.get("source"), str):
        label["source"] = label["source"].lower()
    return label


def _spelt_as_earlier(label: Row, spellings: dict[tuple[str, str], Any]) -> Row:
    """A spreadsheet capitalises what is typed into it. A file that states sources has its authors' exact ids."""
    typed = [field for field in (("key",) if "source" in label else ("key", "author")) if field in label]
    return label | {
        one: spellings.setdefault((one, fold_label_key(str(label[one]))), label[one]) for one in typed
    }


def _without_doubtful(
    labels: list[tuple[int, Row]], problems: list[tuple[int, str]]
) -> list[tuple[int, Row]]:
    """A stray text among numbers is a slip, and of two answers by one author neither is known to be the later."""
    texts = Counter((str(one["key"]), isinstance(one["value"], str)) for _, one in labels)
    first: dict[str, tuple[int, Row]] = {}
    for line, one in labels:
        key = str(one["key"])
        if isinstance(one["value"], str) and texts[key, False] >= texts[key, True]:
            reason = f"{one['value'][:40]!r} is no number, yes or no, as the other labels {key} are"
            problems.append((line, reason))
            continue
        earlier, other = first.setdefault(repr((one.get("session_id"), key, one.get("author"))), (line, one))
        if other["value"] != one["value"]:
            reason = f"line {earlier} gives this session another {key}; two people need a column author"
            problems.append((line, reason))
    return list(first.values())


def parse_label_file(
    content: bytes, key: str | None, columns: list[str], defaults: Row | None = None
) -> LabelFile:
    """`defaults` has the fields that a label gets where the file gives it none."""
    problems: list[tuple[int, str]] = []
    try:
        text = content.decode("utf-8-sig")
        is_json = re.match(r"\s*(\{|\[\s*[{\]])", text)
        rows = list(_read_json_rows(content, problems) if is_json else _read_csv_rows(text, problems))
    except UnicodeDecodeError:
        raise CommandError('it is not UTF-8 text; save it as "CSV UTF-8"', Exit.USAGE) from None
    except csv.Error as error:
        raise CommandError(f"it cannot be read as CSV: {error}", Exit.USAGE) from None
    if not rows:
        return LabelFile([], problems, 0)
    columns = _value_columns(list(dict.fromkeys(name for _, row in rows for name in row)), columns)
    if key and len(columns) > 1:
        raise CommandError("--key is for one column; several are each named by their heading", Exit.USAGE)
    cells = [
        (line, row, column) for line, row in rows for column in columns if row.get(column) not in ("", None)
    ]
    has_commas = any(_DECIMAL_COMMA.fullmatch(str(row[column])) for _, row, column in cells)
    labels, spellings = [], dict[tuple[str, str], Any]()
    for line, row, column in cells:
        try:
            label = (defaults or {}) | _read_label(row, column, key, "," if has_commas else None)
            if line == rows[-1][0] and _SUMMARY_ROW.fullmatch(str(label.get("session_id"))):
                raise ValueError("it looks like a row of totals, and not like a session")
            labels.append((line, _spelt_as_earlier(label, spellings)))
        except ValueError as error:
            problems.append((line, str(error)))
    return LabelFile(_without_doubtful(labels, problems), problems, len(rows) * len(columns) - len(cells))
