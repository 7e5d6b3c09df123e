"""Finds event files and reads them in batches."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from runscore_cli.failure import CommandError, Exit
from runscore_contracts import records
from runscore_contracts.limits import MIB
from runscore_contracts.records import Record

STANDARD_INPUT = Path("-")
READ_ERRORS = (OSError, EOFError, zlib.error)

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_READ_BYTES = MIB
_FORM_BYTES = 4096


def expand(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            inside = files_in(path, _SUFFIXES)
            if not inside:
                raise CommandError(f"{path} holds no {', '.join(_SUFFIXES)} file", Exit.NOT_FOUND)
            files += inside
        elif path == STANDARD_INPUT or path.exists():
            files.append(path)
        else:
            raise CommandError(f"{path} does not exist", Exit.NOT_FOUND)
    return files


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In the order that they were numbered or dated: part-2 comes before part-10. Hidden ones are left out."""
    found = [
        path
        for path in folder.rglob("*")
        if path.name.lower().removesuffix(".gz").endswith(suffixes)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(30), str(path)))


def batches(file: io.BufferedReader) -> Iterator[list[Record]]:
    """Each read is handed on at once: a pipe may be slow, and a damaged file is good up to the damage."""
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(records.GZIP_MAGIC) else file
    chunk = _whole_lines(source)
    # A line that closes an object settles the form; otherwise it may take the next line too.
    while len(chunk) < _FORM_BYTES and not chunk.rstrip().endswith(b"}") and (more := _whole_lines(source)):
        chunk += more
    if records.is_document(chunk):
        yield from _grouped(records.split_document(chunk + source.read()))
        return
    line = 1
    while chunk:
        yield from _grouped(records.split_lines([chunk], line))
        line += len(chunk.splitlines())
        chunk = _whole_lines(source)


def _grouped(found: Iterator[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in found:
        if batch and size + len(record.text) > 2 * _READ_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record.text)
    if batch:
        yield batch


def _whole_lines(source: io.BufferedReader | gzip.GzipFile) -> bytes:
    chunk = source.read1(_READ_BYTES)
    return chunk if not chunk or chunk.endswith(b"\n") else chunk + source.readline()
