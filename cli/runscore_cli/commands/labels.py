"""`runscore labels` and `runscore agreement`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import print_json, print_json_list, print_line, print_table, report, write_output
from runscore_cli.failure import CommandError, Exit
from runscore_cli.files.label_files import parse_label_file
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts import spreadsheets
from runscore_contracts.figures import format_digits, format_percent
from runscore_contracts.label_values import count_sorts_by_key
from runscore_contracts.labels import Agreement, Check, Label, Match, NewLabel, VersionShare

labels = typer.Typer()

_BYTES_A_REQUEST = 256 * 1024
_LABELS_A_REQUEST = 2000
_MOST_NAMED = 20
_EXPORTED_FIELDS = [name for name in Label.model_fields if name not in ("id", "trace_id")]
_FILTERS = {
    "session_id": o.Sessions,
    "key": o.repeatable("--key", metavar="KEY", help="Only labels of these keys."),
    "author": o.repeatable("--author", help="Only those of these authors."),
    "source": o.repeatable("--source", metavar="SOURCE", help="reviewer, user or import."),
}
_DEFAULT_FIELDS = {
    "author": o.single(metavar="NAME", help="Where the file names none."),
    "random": Annotated[bool | None, o.flag("--random", "The sessions were drawn at random from all.")],
}
_AGREEMENT_OPTIONS = {
    "label": o.single(metavar="KEY", help="By default, the score's own key."),
    "threshold": Annotated[float | None, o.valued("N", "A score from here up is a pass.")],
    "label_threshold": Annotated[float | None, o.valued("N", "The same for a label.")],
    "random": Annotated[bool | None, o.flag("--random", "Only labels that were drawn at random.")],
    **o.SESSION_FILTERS,
}

NumberedLabels = list[tuple[int, dict[str, Any]]]


@labels.callback(invoke_without_command=True)
@o.with_options(_FILTERS)
def list_labels(
    context: typer.Context,
    filters: o.Given,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    if context.invoked_subcommand is not None:
        return None
    listing = Api().labels(**filters, limit=None if everything else limit)
    if as_json:
        return print_json_list("labels", listing.json_rows())
    headings = "session", "key", "value", "author", "source", "random", "comment"
    return print_table(headings, map(_label_cells, listing), "No label matches.")


def _label_cells(label: Label) -> tuple[object, ...]:
    value, random = json.dumps(label.value, ensure_ascii=False), "yes" if label.random else None
    return label.session_id, label.key, value, label.author, label.source, random, label.comment


@labels.command("import")
@o.with_options(_DEFAULT_FIELDS)
def import_labels(
    file: Annotated[
        Path,
        typer.Argument(parser=o.parse_path, metavar="FILE", help="CSV or JSON Lines; - is standard input."),
    ],
    *,
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="In place of the file's.")] = None,
    column: Annotated[o.Many, o.valued("NAME", "The column that holds the labels.")] = None,
    defaults: o.Given,
    dry_run: Annotated[
        bool, o.flag("--dry-run", "Print the labels as read, and check them. Store nothing.")
    ] = False,
) -> None:
    """Import labels from a file."""
    try:
        content = sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
    except OSError as error:
        raise CommandError(f"{file} cannot be read: {error.strerror}", Exit.NOT_FOUND) from None
    defaults = {name: value for name, value in defaults.items() if value}
    found, problems, blanks = parse_label_file(content, key, column or [], defaults)
    if dry_run:
        for _, label in found:
            print(json.dumps(label, ensure_ascii=False, sort_keys=True))
    sent = _send_labels(found, dry_run=dry_run)
    accepted, refused, unknown_sessions = sent.accepted, sent.refused + len(problems), sent.unknown_sessions
    for line, reason in sorted(problems + sent.problems)[:_MOST_NAMED]:
        report(f"{file}:{line}: {reason}")
    verb = "Would import" if dry_run else "Imported"
    print(f"{verb} {accepted:,} label(s); refused {refused:,}; {blanks:,} left blank.")
    if sent.replaced:
        verb = "Would replace" if dry_run else "Replaced"
        print(
            f"{verb} {sent.replaced:,} label(s) by the same authors, of which {sent.changed:,} had another value."
        )
    for line, change in sent.changes[:_MOST_NAMED]:
        print_line(f"{file}:{line}: {change}")
    if unknown_sessions:
        missing = f"{len(unknown_sessions):,} session(s) are not stored, such as {min(unknown_sessions)}"
        print_line(f"{missing}. Their labels count once they are.")
    if refused or not accepted:
        raise CommandError("some labels were refused" if refused else "the file holds no label")


@dataclass
class _SentLabels:
    """Adds up the receipts of an import's requests. Problems and changes come with their lines of the file."""

    accepted: int = 0
    refused: int = 0
    replaced: int = 0
    changed: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    changes: list[tuple[int, str]] = field(default_factory=list)
    unknown_sessions: set[str] = field(default_factory=set)


def _send_labels(found: NumberedLabels, *, dry_run: bool) -> _SentLabels:
    """Each request has the sorts of the whole file's values, so that none depends on what an earlier one stored."""
    api, sent = Api(), _SentLabels()
    sorts = count_sorts_by_key((one.key, one.value) for one in _valid_labels(found))
    for batch in _split_into_requests(found):
        receipt = api.add_labels(
            (label for _, label in batch),
            check_sessions=True,
            check_replaced=True,
            dry_run=dry_run,
            sorts_in_import=sorts,
        )
        sent.accepted += receipt.accepted
        sent.refused += receipt.skipped
        sent.problems += [(batch[one.line - 1][0], one.reason) for one in receipt.errors]
        sent.unknown_sessions.update(receipt.unknown_sessions or ())
        if replaced := receipt.replaced:
            sent.replaced += replaced.labels
            sent.changed += replaced.changed
            for one in replaced.examples:
                line, label = batch[one.line - 1]
                was, now = (json.dumps(value, ensure_ascii=False) for value in (one.was, label["value"]))
                sent.changes.append((line, f"{label['key']} of {label['session_id']}: {was} becomes {now}"))
    return sent


def _valid_labels(found: NumberedLabels) -> Iterator[NewLabel]:
    """Passes over the others, which the server refuses with their reasons."""
    for _, label in found:
        with suppress(ValidationError):
            yield NewLabel.model_validate(label)


def _split_into_requests(found: NumberedLabels) -> Iterator[NumberedLabels]:
    batch: NumberedLabels = []
    size = 0
    for one in found:
        batch.append(one)
        if (size := size + len(json.dumps(one[1]))) > _BYTES_A_REQUEST or len(batch) == _LABELS_A_REQUEST:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else []


@labels.command()
@o.with_options(_FILTERS)
def export(
    filters: o.Given,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", parser=o.parse_path, metavar="FILE")
    ] = None,
    as_csv: Annotated[bool, o.flag("--csv", "A file named .csv implies it.")] = False,
) -> None:
    """Write labels as JSON Lines or CSV, which import reads again."""
    rest = Api().labels(**filters).json_rows()
    # The first page is read before the file is opened, so that a refusal leaves an earlier file as it was.
    rows = ({name: row[name] for name in _EXPORTED_FIELDS} for row in chain(list(islice(rest, 1)), rest))
    lines: Iterable[str]
    if as_csv or (output and output.suffix.lower() == ".csv"):
        heading = spreadsheets.BYTE_ORDER_MARK + spreadsheets.csv_text([_EXPORTED_FIELDS])
        lines = chain([heading], (spreadsheets.csv_text([row.values()]) for row in rows))
    else:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    write_output(map(str.encode, lines), output)


@labels.command()
@o.with_options(_FILTERS)
def delete(filters: o.Given) -> None:
    """Delete the labels that match."""
    print(f"Deleted {Api().delete_labels(**filters).deleted:,} label(s).")


@o.with_options(_AGREEMENT_OPTIONS)
def agreement(
    measure: Annotated[str, typer.Argument(metavar="SCORE", help="The score to check.")],
    query: o.Given,
    save: Annotated[bool, o.flag("--save", "Use this label and these thresholds on dashboards.")] = False,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    found, as_sent = api.agreement(**query, score=measure), api.last_json()
    if save:
        api.save_agreement(**found.model_dump(include=set(Check.model_fields)))
    print_json(as_sent) if as_json else print_agreement(found)


def _describe_match(match: Match) -> str:
    ends = match.kappa_interval
    kappa = f"kappa {match.kappa:.4f} ({ends[0]:.2f} to {ends[1]:.2f})" if ends else "no kappa"
    return f"{match.agreement:.2%} of {match.pairs:,} runs; {kappa}"


def print_agreement(found: Agreement) -> None:
    if not found.pairs:
        lack = f"no session has both {found.score} and a number, yes or no as the label {found.label}"
        raise CommandError(lack, Exit.NOT_FOUND)
    label = f"the label {found.label} from {format_digits(found.label_threshold)}"
    print_line(f"{found.score} from {format_digits(found.threshold)}, against {label}:")
    rows = [
        ("score passes", found.counts.both_pass, found.counts.score_only),
        ("score fails", found.counts.label_only, found.counts.both_fail),
    ]
    print_table(("", "people pass", "people fail"), rows)
    to_halve = f"About {found.labels_to_halve:,} more labels would halve the interval."
    print(f"They agree on {_describe_match(found)}. {to_halve}")
    if found.between_people:
        print(f"People agree with each other on {_describe_match(found.between_people)}.")
    if found.correlation is not None:
        print(f"Their ranks correlate at {found.correlation:.2f}.")
    if best := found.best:
        threshold = format_digits(best.threshold)
        print(f"The best threshold on these labels is {threshold}, with kappa {best.kappa:.2f}.")
    print(f"The score passes {format_percent(found.score_rate or 0)} of {found.sessions:,} runs.", end=" ")
    if corrected := found.corrected:
        rate = f"{format_percent(corrected.rate)} ({' to '.join(map(format_percent, corrected.interval))})"
        print(f"People would pass {rate}, by {corrected.labels:,} random labels.")
    if mean := found.corrected_mean:
        print(
            f"Their mean grade would be {mean.mean:.2f} ({mean.interval[0]:.2f} to {mean.interval[1]:.2f})."
        )
    if found.uncorrected:
        print_line(f"{found.uncorrected.detail} {found.uncorrected.fix}")
        for other in filter(None, found.other_draws):
            print_line(f"A narrower slice: {o.format_as_options(other)}")
    elif found.skipped_runs:
        print(f"The interval is wider for {found.skipped_runs:,} skipped run(s).")
    if len(found.by_version) > 1:
        print_table(
            ("version", "runs", "score passes", "labels", "people pass"),
            map(_version_cells, found.by_version),
        )
    if found.failed_sessions:
        print(f"The rates leave out {found.failed_sessions:,} run(s) whose latest scoring failed.")
    if found.failed_labelled:
        print(
            f"{found.failed_labelled:,} of those are labelled, and count in the agreement by any earlier score."
        )


def _version_cells(share: VersionShare) -> tuple[object, ...]:
    people = None if share.corrected_rate is None else format_percent(share.corrected_rate)
    return share.version, share.sessions, format_percent(share.score_rate), share.labels, people
