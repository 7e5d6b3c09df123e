"""`runscore measures`, and the definitions that other commands draw scores by."""

import json
from collections.abc import Mapping
from urllib.parse import quote

from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, print_table, report
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_contracts.measures import Measure, MeasureList
from runscore_contracts.reading import Reading


def reading_of(api: Api) -> Reading:
    return Reading({one.name: one for one in MeasureList.model_validate(api.read("/measures")).measures})


def define_measure(name: str, fields: Mapping[str, object]) -> None:
    """With no fields, it clears the definition."""
    api = connect()
    if fields and name not in reading_of(api).definitions:
        report(f"No session has {name} yet. Is it spelt rightly?")
    body, path = json.dumps(fields), f"/measures/{quote(name, safe='', errors='replace')}"
    api.call("PATCH" if fields else "PUT", path, content=body, headers={"Content-Type": "application/json"})


def show_measures(name: str | None, *, as_json: bool) -> None:
    rows = [one for one in connect().read("/measures")["measures"] if name in (None, one["name"])]
    if name is not None and not rows:
        raise CommandError("no measure has that name", Exit.NOT_FOUND)
    if as_json:
        return print_json({"measures": rows})
    if len(rows) > MAX_SCORE_KEYS:
        report(
            f"These are {MAX_SCORE_KEYS:,} of {len(rows):,} measures. Name one, or use --json for them all."
        )
    better = {True: "lower", False: "higher", None: "higher (assumed)"}
    return print_table(
        ("measure", "better", "low", "high", "green", "amber", "defined by"),
        (
            (
                one.name,
                better[one.lower_is_better] if one.kind == "number" else "(text)",
                one.low,
                one.high,
                one.green,
                one.amber,
                one.defined_by,
            )
            for one in map(Measure.model_validate, rows[:MAX_SCORE_KEYS])
        ),
        "There is no measure yet.",
    )
