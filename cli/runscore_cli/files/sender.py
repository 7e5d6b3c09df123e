"""Posts event files in order, one batch at a time."""

import io
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from runscore.api import Api, ApiError, ApiUnavailableError
from runscore_cli.display import progress_bar, report
from runscore_cli.failure import CommandError
from runscore_cli.files.event_files import (
    READ_ERRORS,
    STANDARD_INPUT,
    advice_to_import,
    find_event_files,
    read_batches,
)
from runscore_cli.files.seen_lines import SeenLines, line_digest
from runscore_contracts.events import Receipt
from runscore_contracts.limits import MAX_EVENT_BYTES, describe_size
from runscore_contracts.records import Record

_OTLP_EXPORT = re.compile(rb'\s*\{\s*"resource_?(spans|logs)"', re.IGNORECASE)


class Sender:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.accepted = 0
        self.refused = 0
        self.unreadable = 0

    def send_file(
        self, path: Path, on_progress: Callable[[int], None] = lambda _: None, offset: int = 0
    ) -> bool:
        """Returns whether every line was stored. `on_progress` gets `offset` plus the bytes read so far."""
        faults_before = self.refused + self.unreadable
        earlier = SeenLines()
        try:
            with _open(path) as file:
                name = path.name.lower().removesuffix(".gz")
                for batch in [[Record(1, file.read())]] if name.endswith(".pb") else read_batches(file):
                    refusals, events = [], []
                    for record in batch:
                        if not (name.endswith(".pb") or _OTLP_EXPORT.match(record.text)):
                            events.append(record)
                        elif reason := self._send_otlp(record.text, name):
                            refusals.append((record, reason))
                    refusals += self._send_batch(events, earlier) if events else ()
                    for record, reason in refusals:
                        report(f"{path}:{record.line}: {reason}")
                    self.refused += len(refusals)
                    self.accepted += len(batch) - len(refusals)
                    on_progress(offset + (file.tell() if file.seekable() else 0))
        except READ_ERRORS as error:
            report(f"{path}: cannot be read to its end: {getattr(error, 'strerror', None) or error}")
            self.unreadable += 1
        is_stored_whole = self.refused + self.unreadable == faults_before
        if not is_stored_whole and (advice := advice_to_import(path)):
            report(advice)
        return is_stored_whole

    def delete(self, path: Path) -> None:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            report(f"{path}: was stored, but cannot be deleted: {error.strerror}")

    def conclude(self) -> None:
        print(f"Accepted {self.accepted:,}, refused {self.refused:,}.")
        if self.refused or self.unreadable:
            raise CommandError("not everything was stored; the causes are above")

    def _send_otlp(self, export: bytes, file_name: str) -> str | None:
        """Returns the reason if the export was refused, in whole or in part."""
        as_json = None if file_name.endswith(".pb") else _OTLP_EXPORT.match(export)
        is_logs = as_json[1].lower() == b"logs" if as_json else file_name.endswith("logs.pb")
        try:
            receipt = self._api.send_otlp("logs" if is_logs else "traces", export, is_protobuf=not as_json)
        except ApiError as error:
            if error.status not in (400, 413):
                raise
            return str(error)
        return receipt.message if receipt.rejected else None

    def _send_batch(self, batch: list[Record], earlier: SeenLines) -> Iterator[tuple[Record, str]]:
        """Yields the refused lines. `earlier` counts, by digest, the lines of the file that are stored."""
        # A line that is over the limit always has a batch to itself.
        if len(batch[0].text) > MAX_EVENT_BYTES:
            yield batch[0], f"the event is over the limit of {describe_size(MAX_EVENT_BYTES)}"
            return
        while batch:
            digests = [line_digest(record.text) for record in batch]
            lines = [record.text for record in batch]
            # Equal lines are separate events only within one request, so a repeat takes its forerunners along.
            repeats = dict(zip(digests, lines, strict=True))
            forerunners = [text for digest, text in repeats.items() for _ in range(earlier.count(digest))]
            answer = self._post(lines + forerunners)
            if isinstance(answer, str):
                yield from self._send_halves(batch, earlier, answer)
                return
            for warning in answer.warnings:
                if warning.line <= len(batch):
                    report(f"line {batch[warning.line - 1].line}: stored, with {warning.reason}")
            named = {error.line - 1: error.reason for error in answer.errors}
            yield from ((batch[index], reason) for index, reason in named.items())
            # The server names only the first refusals. Sending the rest again stores nothing, and names more.
            known = max(named) + 1 if answer.skipped > len(named) else len(batch)
            for index, digest in enumerate(digests[:known]):
                if index not in named:
                    earlier.add(digest)
            batch = batch[known:]

    def _send_halves(self, batch: list[Record], earlier: SeenLines, why: str) -> Iterator[tuple[Record, str]]:
        if len(batch) == 1:
            yield batch[0], why
        else:
            yield from self._send_batch(batch[: len(batch) // 2], earlier)
            yield from self._send_batch(batch[len(batch) // 2 :], earlier)

    def _post(self, lines: list[bytes], pauses_secs: Sequence[float] = (0.5, 1, 2, 4)) -> Receipt | str:
        """Returns the reason if the request is too large for the server, or for a proxy in front of it."""
        try:
            return self._api.send_events(b"\n".join(lines))
        except ApiError as error:
            if error.status == 413:
                return str(error)
            if not (pauses_secs and isinstance(error, ApiUnavailableError)):
                raise
        time.sleep(pauses_secs[0])
        return self._post(lines, pauses_secs[1:])


def _open(path: Path) -> io.BufferedReader:
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")


def send_paths(paths: list[Path], *, delete: bool) -> None:
    files = find_event_files(paths)
    sender = Sender(Api())
    sizes = [0 if path == STANDARD_INPUT else path.stat().st_size for path in files]
    with progress_bar("Sending", sum(sizes)) as show:
        for path, before in zip(files, accumulate(sizes, initial=0), strict=False):
            stored = sender.send_file(path, show, before)
            if stored and delete and path != STANDARD_INPUT and path.is_file():
                sender.delete(path)
    sender.conclude()
