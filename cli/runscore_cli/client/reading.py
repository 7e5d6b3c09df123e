"""The commands that read: sessions, events, evaluations, jobs and exports."""

import json
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from typing import Any

from runscore_cli import display
from runscore_cli.client.api import Api, connect, session_path
from runscore_cli.client.measures import reading_of
from runscore_cli.display import figure, print_json, print_json_list, print_table, scores, utc_time
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.alerts import AlertList
from runscore_contracts.analysis import Aggregate
from runscore_contracts.evaluations import Evaluation, Job
from runscore_contracts.events import EventSummary
from runscore_contracts.fields import split_commas
from runscore_contracts.limits import describe_keys_left_out
from runscore_contracts.money import dollars
from runscore_contracts.sessions import Session
from runscore_contracts.states import EvaluationState, EvaluationStatus

Filters = dict[str, Any]

_FOLLOW_PAUSE_SECS = 0.5
_GOAL_CHARACTERS = 50


def show_sessions(filters: Filters, limit: int | None, *, as_json: bool) -> None:
    api = connect()
    rows = api.rows("/sessions", "sessions", limit, **filters)
    if as_json:
        return print_json_list("sessions", rows)
    headings = (
        "started (UTC)",
        "session",
        "agent",
        "environment",
        "events",
        "cost",
        "state",
        "scores",
        "asked",
    )
    return print_table(headings, _session_rows(api, rows), "No session matches.")


def _session_rows(api: Api, rows: Iterable[object]) -> Iterator[tuple[object, ...]]:
    reading = reading_of(api)
    for sessions in display.in_parts(map(Session.model_validate, rows)):
        reading = reading.over_results(one.latest for row in sessions for one in row.evaluators.values())
        for row in sessions:
            yield (
                utc_time(row.started_at),
                row.session_id,
                row.agent_id,
                row.environment,
                row.event_count,
                None if row.cost_usd is None else dollars(row.cost_usd) + "+" * (row.unpriced_calls > 0),
                row.evaluation_state,
                display.standings(row, reading),
                row.goal and textwrap.shorten(row.goal, _GOAL_CHARACTERS, placeholder="..."),
            )


def show_evaluations(filters: Filters, limit: int | None, *, as_json: bool) -> None:
    api = connect()
    rows = api.rows("/evaluations", "evaluations", limit, **filters)
    if as_json:
        return print_json_list("evaluations", rows)
    headings = "completed (UTC)", "session", "agent", "environment", "evaluator", "status", "scores"
    return print_table(headings, _evaluation_rows(api, rows), "No evaluation matches.")


def _evaluation_rows(api: Api, rows: Iterable[object]) -> Iterator[tuple[object, ...]]:
    reading = reading_of(api)
    for results in display.in_parts(map(Evaluation.model_validate, rows)):
        reading = reading.over_results(results)
        for row in results:
            yield (
                utc_time(row.completed_at),
                row.session_id,
                row.agent_id,
                row.environment,
                row.evaluator,
                row.status,
                scores(row, reading),
            )


def show_aggregate(filters: Filters, *, as_json: bool) -> None:
    api = connect()
    found = api.read("/evaluations/aggregate", **filters)
    if as_json:
        return print_json(found)
    aggregate = Aggregate.model_validate(found)
    reading = reading_of(api).over_all(aggregate)
    counts = ", ".join(f"{count:,} {status}" for status, count in aggregate.status_counts)
    print(f"{aggregate.total:,} evaluations of {aggregate.sessions:,} sessions: {counts}")
    if aggregate.keys_left_out:
        print(describe_keys_left_out(aggregate.keys_left_out))
    for category in aggregate.category_stats:
        values = ", ".join(f"{count:,} {value}" for value, count in category.values.items())
        display.console().print(display.text(f"{category.key}: {values}"))
    return print_table(
        ("score", "count", "avg", "", "min", "p50", "max"),
        (
            (
                stat.key,
                stat.count,
                *display.drawn(stat.key, stat.avg, reading),
                *map(figure, (stat.min, stat.p50, stat.max)),
            )
            for stat in aggregate.score_stats
        ),
    )


def show_jobs(filters: Filters, limit: int | None, *, as_json: bool) -> None:
    rows = list(connect().rows("/evaluation-jobs", "jobs", limit, **filters))
    if as_json:
        return print_json({"jobs": rows})
    return print_table(
        ("session", "evaluator", "status", "attempts", "next attempt (UTC)", "last error"),
        (
            (
                row.session_id,
                row.evaluator,
                row.status,
                row.attempt_count,
                utc_time(row.next_attempt_at),
                row.last_error,
            )
            for row in map(Job.model_validate, rows)
        ),
        "No job is in flight.",
    )


def show_alerts(*, as_json: bool) -> None:
    found = connect().read("/alerts")
    if as_json:
        return print_json(found)
    rows = (
        (utc_time(row.started_at), row.dashboard_name, row.message + (f". Why? {row.why}" if row.why else ""))
        for row in AlertList.model_validate(found).alerts
    )
    return print_table(("since (UTC)", "dashboard", "alert"), rows, "No alert is on.")


def show_events(filters: Filters, limit: int | None, *, as_json: bool) -> None:
    """The newest events, read from the top down like a log."""
    path = "/events" if as_json else "/events/summary"
    rows = list(connect().rows(path, "events", limit, **filters))[::-1]
    if as_json:
        return print_json({"events": rows})
    return print_table(
        ("time (UTC)", "session", "agent", "type", "summary"), map(_event_cells, rows), "No event matches."
    )


def _event_cells(fields: dict[str, Any]) -> list[Any]:
    row = EventSummary.model_validate(fields)
    kind = display.text(row.event_type + (" !" if row.is_error else ""), "red" if row.is_error else "cyan")
    return [
        *map(display.text, (utc_time(row.ts), row.session_id, row.agent_id)),
        kind,
        display.text(row.summary),
    ]


def follow_events(filters: Filters, *, as_json: bool) -> None:
    """Keeps its place through an outage, so that nothing is missed."""
    api, console = connect(), display.console()
    cursor = api.read("/events/feed", **filters)["next_cursor"]
    print("Following new events. Stop with Ctrl-C.", file=sys.stderr, flush=True)
    while True:
        try:
            feed = api.read("/events/feed", **filters, cursor=cursor, limit=1000)
        except CommandError as error:
            if error.code != Exit.NETWORK:
                raise
            feed = {"events": [], "next_cursor": cursor}
        for row in feed["events"]:
            if as_json:
                print(json.dumps(row), flush=True)
            else:
                console.print(*_event_cells(row), sep="  ", soft_wrap=True)
        cursor = feed["next_cursor"]
        time.sleep(0 if feed["events"] else _FOLLOW_PAUSE_SECS)


def re_evaluate(session_id: str, evaluators: list[str] | None, *, wait: bool, as_json: bool) -> None:
    api, path = connect(), session_path(session_id)
    before = _latest_results(Session.model_validate(api.read(path))) if wait else []
    queued = api.call("POST", f"{path}/re-evaluate", params={"evaluator": evaluators or []}).json()
    if not wait:
        return print_json(queued) if as_json else print("Queued.")
    results = [one for one in _latest_results(_at_rest(api, session_id, evaluators)) if one not in before]
    for result in results:
        if as_json:
            print_json(result.model_dump(mode="json"))
            continue
        if len(results) > 1:
            print(f"{result.evaluator}:")
        display.print_result(result, reading_of(api))
    if failed := [result for result in results if result.status is not EvaluationStatus.DONE]:
        raise CommandError(f"the evaluation ended as {failed[0].status}")
    if not results:
        raise CommandError("it waits: its evaluator is paused or off")
    return None


def _latest_results(session: Session) -> list[Evaluation]:
    return [standing.latest for standing in session.evaluators.values() if standing.latest]


def _at_rest(api: Api, session_id: str, evaluators: list[str] | None) -> Session:
    while True:
        session = Session.model_validate(api.read(session_path(session_id)))
        named = split_commas(evaluators or []) or session.evaluators
        states = {standing.state for name, standing in session.evaluators.items() if name in named}
        if states.isdisjoint((EvaluationState.QUEUED, EvaluationState.EVALUATING)):
            return session
        time.sleep(0.2)
