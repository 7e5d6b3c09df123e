"""`runscore labels` and `runscore agreement`."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from runscore_cli.client.api import connect
from runscore_cli.client.causes import as_options
from runscore_cli.display import print_json, print_table
from runscore_cli.failure import CommandError, Exit, printable
from runscore_cli.files import label_files
from runscore_contracts import spreadsheets
from runscore_contracts.figures import brief, percent
from runscore_contracts.labels import Agreement, Label, LabelReceipt, Match

_BYTES_A_REQUEST = 256 * 1024
_LABELS_A_REQUEST = 2000
_MOST_NAMED = 20
_EXPORTED = [name for name in Label.model_fields if name != "id"]

Numbered = list[tuple[int, dict[str, Any]]]


def show_labels(query: dict[str, Any], limit: int | None, *, as_json: bool) -> None:
    labels = list(connect().rows("/labels", "labels", limit, **query))
    if as_json:
        return print_json({"labels": labels})
    rows = (
        (one["session_id"], one["key"], json.dumps(one["value"], ensure_ascii=False), one["author"], one["source"],
         "yes" if one["random"] else None, one["comment"])
        for one in labels
    )  # fmt: skip
    return print_table(
        ("session", "key", "value", "author", "source", "random", "comment"), rows, "No label matches."
    )


def _batches(labels: Numbered) -> Iterator[Numbered]:
    batch: Numbered = []
    size = 0
    for one in labels:
        batch.append(one)
        if (size := size + len(json.dumps(one[1]))) > _BYTES_A_REQUEST or len(batch) == _LABELS_A_REQUEST:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else []


def import_labels(
    path: Path, key: str | None, columns: list[str], defaults: dict[str, Any], *, dry_run: bool
) -> None:
    try:
        content = sys.stdin.buffer.read() if path == Path("-") else path.read_bytes()
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}", Exit.NOT_FOUND) from None
    labels, problems, blanks = label_files.parse_label_file(content, key, columns)
    labels = [(line, defaults | label) for line, label in labels]
    accepted, refused, unknown = len(labels) * dry_run, len(problems), set[str]()
    if dry_run:
        print(*(json.dumps(label, ensure_ascii=False, sort_keys=True) for _, label in labels), sep="\n")
    else:
        api = connect()
        for batch in _batches(labels):
            body = json.dumps({"labels": [label for _, label in batch]})
            answer = api.call(
                "POST",
                "/labels?check_sessions=true",
                content=body,
                headers={"Content-Type": "application/json"},
            )
            receipt = LabelReceipt.model_validate(answer.json())
            accepted, refused = accepted + receipt.accepted, refused + receipt.skipped
            problems += [(batch[one.line - 1][0], one.reason) for one in receipt.errors]
            unknown.update(receipt.unknown_sessions or ())
    for line, reason in sorted(problems)[:_MOST_NAMED]:
        print(printable(f"{path}:{line}: {reason}"), file=sys.stderr)
    verb = "Would import" if dry_run else "Imported"
    print(f"{verb} {accepted:,} label(s); refused {refused:,}; {blanks:,} left blank.")
    if unknown:
        example = printable(min(unknown))
        print(
            f"{len(unknown):,} session(s) are not stored, such as {example}. Their labels count once they are."
        )
    if refused or not accepted:
        raise CommandError("some labels were refused" if refused else "the file holds no label", Exit.FAILED)


def export_labels(query: dict[str, Any], output: Path | None, *, as_csv: bool) -> None:
    labels = list(connect().rows("/labels", "labels", None, **query))
    if as_csv or (output and output.suffix.lower() == ".csv"):
        text = spreadsheets.START + spreadsheets.lines(
            [_EXPORTED, *([one[name] for name in _EXPORTED] for one in labels)]
        )
    else:
        text = "".join(
            json.dumps({name: one[name] for name in _EXPORTED}, ensure_ascii=False) + "\n" for one in labels
        )
    try:
        with output.open("wb") if output else nullcontext(sys.stdout.buffer) as file:
            file.write(text.encode())
    except OSError as error:
        raise CommandError(f"{output} cannot be written: {error.strerror}") from None


def delete_labels(query: dict[str, Any]) -> None:
    given = {name: value for name, value in query.items() if value is not None}
    print(f"Deleted {connect().call('DELETE', '/labels', params=given).json()['deleted']:,} label(s).")


def _in_words(match: Match) -> str:
    kappa = "no kappa"
    if ends := match.kappa_interval:
        kappa = f"kappa {match.kappa:.4f} ({ends[0]:.2f} to {ends[1]:.2f})"
    return f"{match.agreement:.2%} of {match.pairs:,} runs; {kappa}"


def show_agreement(query: dict[str, Any], *, save: bool, as_json: bool) -> None:
    api = connect()
    answer = api.read("/agreement", **query)
    if save:
        api.call(
            "PUT",
            "/agreement",
            json={name: answer[name] for name in ("score", "label", "threshold", "label_threshold")},
        )
    print_json(answer) if as_json else print_agreement(Agreement.model_validate(answer))


def print_agreement(found: Agreement) -> None:
    if not found.pairs:
        raise CommandError(
            f"no session has both {found.score} and a number, yes or no as the label {found.label}",
            Exit.NOT_FOUND,
        )
    counts, corrected = found.counts, found.corrected
    print(
        printable(
            f"{found.score} from {brief(found.threshold)},"
            f" against the label {found.label} from {brief(found.label_threshold)}:"
        )
    )
    rows = [
        ("score passes", counts.both_pass, counts.score_only),
        ("score fails", counts.label_only, counts.both_fail),
    ]
    print_table(("", "people pass", "people fail"), rows)
    print(
        f"They agree on {_in_words(found)}. About {found.labels_to_halve:,} more labels would halve the interval."
    )
    if found.between_people:
        print(f"People agree with each other on {_in_words(found.between_people)}.")
    if found.correlation is not None:
        print(f"Their ranks correlate at {found.correlation:.2f}.")
    if found.best:
        print(
            f"The best threshold on these labels is {brief(found.best.threshold)}, with kappa {found.best.kappa:.2f}."
        )
    print(f"The score passes {percent(found.score_rate or 0)} of {found.sessions:,} runs.", end=" ")
    if corrected is None:
        print(f"A corrected rate needs 20 random labels, and has {found.random_labels}.")
        for other in found.other_draws:
            print(printable(f"Some were drawn from a narrower slice: {shlex.join(as_options(other))}"))
        return None
    interval = " to ".join(map(percent, corrected.interval))
    return print(
        f"People would pass {percent(corrected.rate)} ({interval}), by {corrected.labels:,} random labels."
    )
