"""Cuts an event file or a request body into records, one for each event that it means to hold."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

from runscore_contracts.jsontext import STRING_PATTERN
from runscore_contracts.limits import MAX_NESTING

GZIP_MAGIC = b"\x1f\x8b"

# A document starts with an array of objects, or with an object that is still open when a line with a key follows.
_DOCUMENT_START = re.compile(rb'\s*+(?:\[\s*+[{\]]|\{[^\r\n]*+(?<!\})\s++")')
_UP_TO_BRACKET = re.compile(rb'(?:%s|[^"\[\]{}]++)*+([\[\]{}]|\Z)' % STRING_PATTERN.encode())
# Finding the end of something this deep could take minutes, so the rest is refused with it.
_HOPELESS_DEPTH = 100 * MAX_NESTING
_SEPARATORS = b" \t\r\n,"


class Record(NamedTuple):
    line: int
    """The record starts on this line, counted from 1."""
    text: bytes
    """The record's bytes are on one line, without a BOM or a line end."""


def is_json_document(start: bytes) -> bool:
    """Returns whether input with this start is a JSON array or pretty-printed, rather than one event a line."""
    return _DOCUMENT_START.match(start.removeprefix(BOM_UTF8)) is not None


def split_into_records(body: bytes) -> Iterator[Record]:
    return split_document_into_records(body) if is_json_document(body) else split_lines_into_records(body)


def split_lines_into_records(body: bytes, first_line: int = 1) -> Iterator[Record]:
    """A BOM is removed from every line, because files joined with `cat` have one on later lines too."""
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for number, line in enumerate(io.BytesIO(body), first_line):
        if (text := line.removeprefix(BOM_UTF8).removesuffix(b"\n")) and not text.isspace():
            yield Record(number, text)


def end_of_whole_objects(start: bytes) -> int:
    """Returns where the start of a document can be cut, so that the rest reads as a document again."""
    end = depth = at = 0
    while (match := _UP_TO_BRACKET.match(start, at)) and (bracket := match[1]):
        at = match.end()
        if depth or bracket == b"{":
            depth += 1 if bracket in b"[{" else -1
            end = end if depth else at
    return end


def split_document_into_records(body: bytes, first_line: int = 1) -> Iterator[Record]:
    body = body.removeprefix(BOM_UTF8)
    line, counted = first_line, 0
    for start, end in _top_level_spans(body):
        text = body[start:end].lstrip(_SEPARATORS)
        if text:
            line += body.count(b"\n", counted, end - len(text))
            counted = end - len(text)
            yield Record(line, b"".join(part.strip() for part in text.rstrip(_SEPARATORS).splitlines()))


def _top_level_spans(body: bytes) -> Iterator[tuple[int, int]]:
    """Yields the outermost objects and whatever lies between them, without the brackets of a list of events."""
    start = depth = 0
    for match in _UP_TO_BRACKET.finditer(body):
        bracket, at = match[1], match.start(1)
        if not bracket:
            break
        if depth:
            depth += 1 if bracket in b"[{" else -1
            if depth > _HOPELESS_DEPTH:
                break
            if not depth:
                yield start, at + 1
                start = at + 1
        elif bracket != b"}":
            yield start, at
            start, depth = (at, 1) if bracket == b"{" else (at + 1, 0)
    yield start, len(body)
