"""Reads the records of an export one at a time, from JSON, JSON Lines or CSV, plain or gzipped."""

import ast
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json

from runscore.importers.formats import Fields
from runscore_contracts.jsontext import repaired_json

RECORD_FAULTS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""A record of an unexpected shape raises one of these errors."""

_GZIP = b"\x1f\x8b"
_CHUNK_CHARACTERS = 2**20
_LARGEST_CELL = 2**28
_LINES_TRIED = 5
# No number, word or escape of JSON is longer, so an error further from the buffer's end is not due to the cut.
_LONGEST_TOKEN = 32
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_CSV_HEADER = re.compile(r'"?[\w.-]*"?,')
_PAGE_KEYS = ("data", "runs", "items", "traces")
_decode_json = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class JsonStream:
    """Walks through JSON text of any size, and holds only the value that is being read."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self._indent = ""
        self.line = 1

    def next_character(self, skipped: re.Pattern[str] = _BETWEEN_VALUES) -> str:
        """Moves past separators. The result is empty at the end of the file."""
        while True:
            separators = (skipped.match(self._text, self._at) or [""])[0]
            if self._at + len(separators) < len(self._text) or not self._read_more():
                break
        if "\n" in separators:
            self._indent = separators.rpartition("\n")[2]
        self._move_to(self._at + len(separators))
        return self._text[self._at : self._at + 1]

    def read_value(self) -> Any:
        """Raises `ValueError` for damaged JSON, and then stays at the value's start."""
        self.next_character()
        while True:
            try:
                value, end = _decode_json(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not (is_cut and self._read_more()):
                    raise
            else:
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_more():
                    self._move_to(end)
                    return value

    def step_over_bracket(self) -> None:
        self._move_to(self._at + 1)

    def read_records(self, problems: list[str], *, is_one_list: bool = False) -> Iterator[tuple[str, Fields]]:
        """Yields each object with its place. After damage, it goes on at the next object that is indented alike."""
        number = 0
        while self.next_character(_BETWEEN_VALUES if is_one_list else _BETWEEN_RECORDS) not in ("", "]"):
            number += 1
            place = f"line {self.line}" if number == self.line else f"record {number} on line {self.line}"
            try:
                record = self.read_value()
            except (ValueError, RecursionError):
                is_last = not self._skip_to(f"\n{self._indent}{{")
                problems.append(f"{place} is not whole JSON" + ", and nothing after it was read" * is_last)
                continue
            if isinstance(record, dict):
                yield place, record
            else:
                problems.append(f"{place} is not an object")

    def _skip_to(self, mark: str) -> bool:
        while (found := self._text.find(mark, self._at + 1)) < 0:
            self._move_to(max(self._at, len(self._text) - len(mark) - 1))
            if not self._read_more():
                self._move_to(len(self._text))
                return False
        self._move_to(found)
        return True

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        """The buffer doubles, so that a large value is parsed only a few times."""
        more = self._file.read(max(_CHUNK_CHARACTERS, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def open_as_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        is_gzipped = file.read(2) == _GZIP
    if is_gzipped:
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="replace", newline="")
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def read_export_records(path: Path, problems: list[str]) -> Iterator[tuple[str, Fields]]:
    """Yields each record with its place in the file, and adds to `problems`. A page of an API gives its records."""
    try:
        with open_as_text(path) as file:
            is_csv = _CSV_HEADER.match(file.read(200))
            file.seek(0)
            for place, record in (
                _csv_rows(file, problems) if is_csv else JsonStream(file).read_records(problems)
            ):
                if (page := _records_on_page(record)) is None:
                    yield place, record
                else:
                    yield from ((f"item {number} of {place}", one) for number, one in enumerate(page, 1))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problems.append("the gzip data is damaged or cut short, and the end of the file was not read")


def _csv_rows(file: TextIO, problems: list[str]) -> Iterator[tuple[str, Fields]]:
    csv.field_size_limit(_LARGEST_CELL)
    rows = csv.reader(file)
    names = next(rows)
    for number, row in enumerate(rows, 2):
        if len(row) == len(names):
            # ClickHouse writes a null as \N.
            cells = (None if cell in ("", "\\N") else cell for cell in row)
            yield f"row {number}", dict(zip(names, cells, strict=True))
        elif row:
            problems.append(f"row {number} has {len(row)} cells, and the header has {len(names)}")


def _records_on_page(record: Fields) -> list[Any] | None:
    return next((record[key] for key in _PAGE_KEYS if isinstance(record.get(key), list)), None)


@lru_cache(maxsize=1)
def first_records(start: bytes) -> list[Fields]:
    """Returns as much of the first record as a file's start holds, and in case it is damaged, of the next few."""
    if start.startswith(_GZIP):
        with suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, _CHUNK_CHARACTERS)
    text = start.decode("utf-8-sig", errors="replace")
    if _CSV_HEADER.match(text):
        with suppress(csv.Error):
            return [dict.fromkeys(next(csv.reader(io.StringIO(text, newline=""))))]
    records = []
    for value in map(_value_before_damage, (text, *text.split("\n", _LINES_TRIED)[1:_LINES_TRIED])):
        listed = (_records_on_page(value) or [value]) if isinstance(value, dict) else value
        records += [record for record in listed[:_LINES_TRIED] if isinstance(record, dict)]
    return records


def _value_before_damage(text: str) -> Any:
    """Returns the object or the list that the text starts with, as far as it is JSON. Otherwise it is empty."""
    text = text.lstrip()
    with suppress(ValueError, RecursionError):
        try:
            value = _decode_json(text)[0]
        except json.JSONDecodeError as error:
            # A text that is cut off becomes an empty one, so that its key is kept.
            ending = '""' if error.msg.startswith("Unterminated") else ""
            value = from_json(repaired_json(text[: error.pos] + ending), allow_partial=True)
        if isinstance(value, dict | list):
            return value
    return []


def parsed_cell(value: Any) -> Any:
    """A table keeps an object or a list as text: as JSON, or from pandas and ClickHouse in Python's notation."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return parse(value)
    return value


def object_in_cell(value: Any) -> Fields:
    return parsed if isinstance(parsed := parsed_cell(value), dict) else {}


def list_in_cell(value: Any) -> list[Any]:
    return parsed if isinstance(parsed := parsed_cell(value), list) else []


def describe_fault(place: str, error: Exception) -> str:
    """An error's own message is left out, because it may quote a transcript."""
    if isinstance(error, KeyError):
        return f"{place} has no {error}"
    return f"{place} has a field that cannot be read ({type(error).__name__})"
