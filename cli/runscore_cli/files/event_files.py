"""Finds event files and reads them in batches."""

import gzip
import io
import re
import select
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

from runscore.importers.formats import UnreadableFileError
from runscore_cli.failure import CommandError, Exit
from runscore_contracts import records
from runscore_contracts.limits import DEFAULT_MAX_BODY_BYTES, MIB, describe_size
from runscore_contracts.records import Record

STANDARD_INPUT = Path("-")
READ_ERRORS = (OSError, EOFError, zlib.error)

_SUFFIXES = (".jsonl", ".ndjson", ".json")
IMPORTED_SUFFIXES = (*_SUFFIXES, ".jsonl.zst", ".csv", ".eval", ".db")
_READ_BYTES = MIB
_FORM_BYTES = 4096
_LONG_BYTES = 8 * MIB
_WAIT_FOR_MORE_SECS = 0.02


def find_event_files(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if path.is_dir():
            inside = list_files(path, _SUFFIXES)
            if not inside:
                advice = next(filter(None, map(advice_to_import, list_files(path, IMPORTED_SUFFIXES))), None)
                raise CommandError(advice or f"{path} holds no {', '.join(_SUFFIXES)} file", Exit.NOT_FOUND)
            files += inside
        elif path == STANDARD_INPUT or path.exists():
            files.append(path)
        else:
            raise CommandError(f"{path} does not exist", Exit.NOT_FOUND)
    return files


def advice_to_import(path: Path) -> str | None:
    """Returns a line that names `import`, if the file is another program's."""
    # The readers take a while to load, and `send` needs them only once it has failed.
    from runscore.importers.recognising import find_format

    with suppress(UnreadableFileError, *READ_ERRORS):
        if path != STANDARD_INPUT and path.is_file() and (found := find_format(path)):
            return f"{path} is in another program's format ({found.name}); use `runscore import`"
    return None


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Returns the files at any depth but hidden ones, by name, with part-2 before part-10."""
    found = [
        path
        for path in folder.rglob("*")
        if path.name.lower().removesuffix(".gz").endswith(suffixes)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(30), str(path)))


def read_batches(file: io.BufferedReader) -> Iterator[list[Record]]:
    """Reads the next batch while one is being sent; but not from a pipe, where the wait could not be ended."""
    found = _split_into_batches(file)
    if not file.seekable():
        yield from found
        return
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, found, None)
        while batch := coming.result():
            coming = reader.submit(next, found, None)
            yield batch


def _split_into_batches(file: io.BufferedReader) -> Iterator[list[Record]]:
    """What has been read is handed on at once: a pipe may be slow, and a damaged file is good up to the damage."""
    chunks, pending, line = _read_chunks(file), b"", 1
    # A line that closes an object settles the form; otherwise it may take the next line too.
    for chunk in chunks:
        if len(pending := pending + chunk) >= _FORM_BYTES or pending.rstrip().endswith(b"}"):
            break
    if pending.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise OSError("it is in UTF-16; save the file as UTF-8")
    is_document = records.is_json_document(pending)
    split = records.split_document_into_records if is_document else records.split_lines_into_records
    while True:
        end = records.end_of_whole_objects(pending) if is_document else _end_of_whole_lines(pending)
        yield from _group_by_size(split(pending[:end], line))
        line += pending.count(b"\n", 0, end) if is_document else len(pending[:end].splitlines())
        pending = pending[end:]
        if len(pending) > DEFAULT_MAX_BODY_BYTES:
            limit = describe_size(DEFAULT_MAX_BODY_BYTES)
            raise OSError(f"what starts on line {line} goes on for over {limit}, so the rest was not sent")
        # Something long is looked through only as often as it doubles.
        if not (more := b"".join(islice(chunks, 1 + min(len(pending), _LONG_BYTES) // _READ_BYTES))):
            break
        pending += more
    yield from _group_by_size(split(pending, line))


def _end_of_whole_lines(text: bytes) -> int:
    """A last carriage return may have its line feed in the next read."""
    return 1 + max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1))


def _read_chunks(file: io.BufferedReader) -> Iterator[bytes]:
    """Each chunk is full, unless the file has ended, is damaged, or has nothing more to give just now."""
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(records.GZIP_MAGIC) else file
    chunk = bytearray()
    try:
        while more := source.read1(_READ_BYTES):
            chunk += more
            if len(chunk) >= _READ_BYTES or not select.select([file], [], [], _WAIT_FOR_MORE_SECS)[0]:
                yield bytes(chunk)
                chunk.clear()
    except READ_ERRORS:
        yield from [bytes(chunk)] if chunk else []
        raise
    yield from [bytes(chunk)] if chunk else []


def _group_by_size(found: Iterator[Record]) -> Iterator[list[Record]]:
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
