"""Finds the samples in one of Inspect's logs, which is a zip file (`.eval`) or one JSON object."""

import json
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from runscore.importers.export_records import (
    RECORD_FAULTS,
    JsonStream,
    describe_fault,
    first_records,
    open_as_text,
)
from runscore.importers.formats import Fields, Format, ImportedRun, UnreadableFileError
from runscore.importers.inspect_samples import read_sample

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_ZIP = b"PK\x03\x04"
_FIRST_ENTRY = re.compile(rb"PK\x03\x04.{26}(?:_journal/|header\.json|samples/[^\0]*?_epoch_\d)", re.DOTALL)
# A log has the first header once its evaluation has ended, and the second from the start.
_HEADERS = ("header.json", "_journal/start.json")
_WHOLE_SAMPLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)
_CHUNK = re.compile(r"(samples/.*_epoch_\d+/(?:messages|events|attachments))/(\d+)\.json", re.DOTALL)
_SHELL = "/sample.json"
_ENTRY_FAULTS = (*RECORD_FAULTS, zipfile.BadZipFile, ZstdError, zlib.error, EOFError, NotImplementedError)


def _is_start_of_log(start: bytes) -> bool:
    specs = (record.get("eval") for record in first_records(start))
    return bool(_FIRST_ENTRY.match(start)) or any(isinstance(spec, dict) and "task" in spec for spec in specs)


def _read_runs(path: Path) -> Iterator[ImportedRun]:
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP)) == _ZIP
    problems: list[str] = []
    has_samples = False
    for place, spec, sample in (_samples_in_zip if is_zip else _samples_in_json)(path, problems):
        has_samples = True
        try:
            yield read_sample(sample, spec)
        except RECORD_FAULTS as error:
            problems.append(describe_fault(place, error))
    if problems:
        yield ImportedRun("", problems=problems)
    elif not has_samples:
        raise UnreadableFileError("the log has no samples")


def _samples_in_json(path: Path, problems: list[str]) -> Iterator[tuple[str, Fields, Fields]]:
    """Yields each sample after its place and the evaluation's own fields, which Inspect writes before the samples."""
    with open_as_text(path) as file:
        stream = JsonStream(file)
        spec: Fields = {}
        try:
            stream.next_character()
            stream.step_over_bracket()
            while stream.next_character() == '"':
                key = stream.read_value()
                if key == "samples" and stream.next_character() == "[":
                    stream.step_over_bracket()
                    for place, sample in stream.read_records(problems, is_one_list=True):
                        yield place, spec, sample
                    return
                value = stream.read_value()
                spec = value if key == "eval" else spec
        except (ValueError, RecursionError, EOFError, zlib.error):
            raise UnreadableFileError(f"it is not whole JSON from line {stream.line} on") from None


def _samples_in_zip(path: Path, problems: list[str]) -> Iterator[tuple[str, Fields, Fields]]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise UnreadableFileError("the zip file is damaged, or is still being written") from None
    with archive:
        # A sample that was tried again has several entries of one name, of which the archive gives the last.
        names = dict.fromkeys(archive.namelist())
        try:
            spec = _read_entry(archive, next(name for name in _HEADERS if name in names))["eval"]
        except (StopIteration, *_ENTRY_FAULTS):
            raise UnreadableFileError("the log's header is missing or damaged") from None
        chunks: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for chunk in filter(None, map(_CHUNK.fullmatch, names)):
            chunks[chunk[1]][int(chunk[2])] = chunk[0]
        for name in names:
            try:
                if _WHOLE_SAMPLE.fullmatch(name):
                    yield name, spec, _read_entry(archive, name)
                elif name.endswith(_SHELL):
                    yield name, spec, _joined_sample(archive, name.removesuffix(_SHELL), chunks)
            except _ENTRY_FAULTS:
                problems.append(f"{name} is damaged")


def _read_entry(archive: zipfile.ZipFile, name: str) -> Any:
    return json.loads(archive.read(name), parse_constant=lambda _: None)


def _joined_sample(archive: zipfile.ZipFile, folder: str, chunks: dict[str, dict[int, str]]) -> Fields:
    """A large sample is a folder, in which each of its lists is cut into numbered files."""

    def joined_list(kind: str) -> list[Any]:
        in_order = sorted(chunks.get(f"{folder}/{kind}", {}).items())
        return [item for _, name in in_order for item in _read_entry(archive, name)]

    sample: Fields = _read_entry(archive, folder + _SHELL)
    pool = joined_list("messages")
    with suppress(KeyError):
        sample["metadata"] = _read_entry(archive, f"{folder}/metadata.json")
    return sample | {
        "messages": [message for start, end in sample.get("message_refs", ()) for message in pool[start:end]],
        "events": joined_list("events"),
        "events_data": {"messages": pool},
        "attachments": {str(index): text for index, text in enumerate(joined_list("attachments"))},
    }


FORMAT = Format("Inspect", _is_start_of_log, _read_runs)
