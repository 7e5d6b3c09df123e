"""`runscore send`: posts event files in order, one batch at a time."""

import hashlib
import io
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from runscore_cli.client.api import Api, connect, refusal
from runscore_cli.client.event_files import STANDARD_INPUT, batches, expand
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.api import Receipt
from runscore_contracts.limits import MAX_EVENT_BYTES, describe_size
from runscore_contracts.records import Record

_RETRY_PAUSES_SECS = (0.5, 1, 2, 4)


class Sender:
    def __init__(self, api: Api, report: Callable[[str], None]) -> None:
        self._api = api
        self._report = report
        self.accepted = 0
        self.refused = 0
        self.unreadable = 0

    def send_file(self, path: Path, on_progress: Callable[[int], None] = lambda _: None) -> bool:
        """Returns whether every line was stored. `on_progress` gets the number of bytes read so far."""
        faults_before = self.refused + self.unreadable
        earlier: Counter[bytes] = Counter()
        try:
            with _open(path) as file:
                for batch in batches(file):
                    refusals = list(self._send_batch(_repeats_from_earlier(batch, earlier), batch))
                    for record, reason in refusals:
                        self._report(f"{path}:{record.line}: {reason}")
                    self.refused += len(refusals)
                    self.accepted += len(batch) - len(refusals)
                    on_progress(file.tell() if file.seekable() else 0)
        except (OSError, EOFError, zlib.error) as error:
            self._report(f"{path}: cannot be read to its end: {getattr(error, 'strerror', None) or error}")
            self.unreadable += 1
        return self.refused + self.unreadable == faults_before

    def _send_batch(self, repeats: list[bytes], batch: list[Record]) -> Iterator[tuple[Record, str]]:
        # A line that is over the limit always has a batch to itself.
        if len(batch[0].text) > MAX_EVENT_BYTES:
            yield batch[0], f"the event is over the limit of {describe_size(MAX_EVENT_BYTES)}"
            return
        while batch:
            receipt = self._post([*(record.text for record in batch), *repeats])
            named = [error for error in receipt.errors if error.line <= len(batch)]
            yield from ((batch[error.line - 1], error.reason) for error in named)
            # The server names only the first refusals. Sending the rest again stores nothing, and names more.
            batch = batch[named[-1].line :] if named and receipt.skipped > len(receipt.errors) else []

    def _post(self, lines: list[bytes]) -> Receipt:
        for pause in (*_RETRY_PAUSES_SECS, None):
            try:
                response = self._api.request("POST", "/v1/events", content=b"\n".join(lines))
                if response.status_code in (200, 400) and b'"skipped"' in response.content:
                    return Receipt.model_validate_json(response.content)
                raise refusal(response)
            except CommandError as error:
                if error.code != Exit.NETWORK or pause is None:
                    raise
                time.sleep(pause)
        raise AssertionError


def _open(path: Path) -> io.BufferedReader:
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")


def _repeats_from_earlier(batch: list[Record], earlier: Counter[bytes]) -> list[bytes]:
    """Equal lines are separate events only within one request, so a repeat takes its forerunners along."""
    digests = [hashlib.blake2b(record.text, digest_size=16).digest() for record in batch]
    lines = {digest: record.text for digest, record in zip(digests, batch, strict=True) if digest in earlier}
    repeats = [text for digest, text in lines.items() for _ in range(earlier[digest])]
    earlier.update(digests)
    return repeats


def send_paths(paths: list[Path]) -> None:
    files = expand(paths)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    sender = Sender(connect(), console.print)
    sizes = [0 if path == STANDARD_INPUT else path.stat().st_size for path in files]
    columns = (
        TextColumn("Sending"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[events]:,} events"),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=sum(sizes) or None, events=0)
        finished = 0

        def show(position: int) -> None:
            progress.update(task, completed=finished + position, events=sender.accepted)

        for path, size in zip(files, sizes, strict=True):
            sender.send_file(path, show)
            finished += size
    print(f"Accepted {sender.accepted:,}, refused {sender.refused:,}.")
    if sender.refused or sender.unreadable:
        raise CommandError("not everything was stored; the causes are above")
