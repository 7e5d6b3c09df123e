"""Reads a JSON file that its program may still be writing."""

import gzip
import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from runscore.importers.export_records import read_export_records
from runscore.importers.formats import Fields, ImportedRun, UnreadableFileError
from runscore.importers.transcripts.turns import Transcript
from runscore_contracts.jsontext import repaired_json
from runscore_contracts.limits import MIB
from runscore_contracts.records import GZIP_MAGIC, is_json_document

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SETTLED_AFTER_SECS = 600
"""A program that has written nothing for this long is not in the middle of a reply."""

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""Reading a record raises one of these if a field is missing or of the wrong type."""

_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
_FORM_BYTES = 4096
_PART_BYTES = MIB


@contextmanager
def open_decompressed(path: Path) -> Iterator[io.BufferedReader]:
    """Codex compresses its older files with Zstandard."""
    with path.open("rb") as file:
        magic = file.peek(len(_ZSTANDARD_MAGIC))
        try:
            if magic.startswith(_ZSTANDARD_MAGIC):
                yield io.BufferedReader(zstd.ZstdFile(file))
            else:
                yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if magic.startswith(GZIP_MAGIC) else file
        except zstd.ZstdError:
            raise UnreadableFileError("its Zstandard data is damaged") from None


def has_settled(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > SETTLED_AFTER_SECS


def _parse_object(text: str) -> Fields:
    found: Any = json.loads(text.removeprefix("\ufeff"))
    if not isinstance(found, dict):
        raise TypeError
    return found


def first_object_in(start: bytes) -> Fields:
    """Returns as much as the start of a file holds of its first object, which may have no fields."""
    text = start.decode(errors="replace")
    with suppress(ValueError):
        return dict(from_json(repaired_json(text[text.index("{") :]), allow_partial=True))
    return {}


def read_document(path: Path) -> Fields:
    """Text before the first brace is passed over, because a program may print a line above its export."""
    with open_decompressed(path) as file:
        text = file.read().decode(errors="replace")
    try:
        return _parse_object(text[max(text.find("{"), 0) :])
    except MALFORMED:
        raise UnreadableFileError("it is not a whole JSON object") from None


def well_formed_records(path: Path) -> Iterator[Fields]:
    return (record for _, record, _ in _placed_records(path, Transcript()))


def read_each_record(
    path: Path, read_record: Callable[[Fields], None], transcript: Transcript
) -> Iterator[ImportedRun]:
    """Yields what `read_record` adds to the transcript, a part at a time."""
    unsent_bytes = 0
    for place, record, size in _placed_records(path, transcript):
        try:
            read_record(record)
        except MALFORMED:
            transcript.problems.append(f"{place}: a field is missing, or is of the wrong type")
        if (unsent_bytes := unsent_bytes + size) > _PART_BYTES:
            unsent_bytes = 0
            yield from transcript.take_runs()


def _placed_records(path: Path, transcript: Transcript) -> Iterator[tuple[str, Fields, int]]:
    """Yields each record of JSON Lines, of an array or of a pretty-printed file, with its place and about its size."""
    with open_decompressed(path) as file:
        if is_json_document(file.peek(_FORM_BYTES)):
            for place, record in read_export_records(path, transcript.problems):
                yield place, record, len(str(record))
            return
        with io.TextIOWrapper(file, encoding="utf-8", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield f"line {number}", _parse_object(line), len(line)
                except MALFORMED:
                    if line.isspace():
                        continue
                    if line.endswith("\n") or has_settled(path):
                        transcript.problems.append(f"line {number}: not a JSON object")
                    else:
                        transcript.is_being_written = True
