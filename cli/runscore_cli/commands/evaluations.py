"""`runscore evals`, `jobs` and `re-evaluate`."""

import time
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import format_utc, in_parts, print_json, print_json_list, print_line, print_table
from runscore_cli.failure import CommandError
from runscore_cli.score_display import draw_scores, figure_and_bar, print_result
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.analysis import Aggregate
from runscore_contracts.evaluations import Evaluation, Job
from runscore_contracts.fields import split_commas
from runscore_contracts.figures import format_together
from runscore_contracts.limits import describe_keys_left_out
from runscore_contracts.reading import MeasureRules
from runscore_contracts.sessions import Session
from runscore_contracts.states import EvaluationState, EvaluationStatus


@o.with_options(o.RESULT_FILTERS)
def evals(
    *,
    aggregate: Annotated[bool, o.flag("--aggregate", "Statistics over all that match.")] = False,
    measure: Annotated[o.Many, o.valued("NAME", "With --aggregate, also this: run/cost_usd, say.")] = None,
    filters: o.Given,
    latest: Annotated[bool, o.flag("--latest", "Only each session's newest evaluation.")] = False,
    by_start: Annotated[bool, o.flag("--by-start", "Times are when the session ran.")] = False,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    filters |= {"latest_per_session": latest, "time_field": "started_at" if by_start else None}
    if aggregate:
        found = api.aggregate(**filters, featured_keys=measure)
        return print_json(api.last_json()) if as_json else _print_aggregate(found, api.load_reading())
    listing = api.evaluations(**filters, limit=None if everything else limit)
    if as_json:
        return print_json_list("evaluations", listing.json_rows())
    headings = "completed (UTC)", "session", "agent", "environment", "evaluator", "status", "scores"
    return print_table(headings, _evaluation_rows(listing, api.load_reading()), "No evaluation matches.")


def _evaluation_rows(listing: Iterable[Evaluation], reading: MeasureRules) -> Iterator[tuple[object, ...]]:
    for part in in_parts(listing):
        reading = reading.with_results_in_view(part)
        for one in part:
            names = one.session_id, one.agent_id, one.environment, one.evaluator
            yield format_utc(one.completed_at), *names, one.status, draw_scores(one, reading)


def _print_aggregate(aggregate: Aggregate, reading: MeasureRules) -> None:
    reading = reading.with_aggregate_in_view(aggregate)
    counts = ", ".join(f"{count:,} {status}" for status, count in aggregate.status_counts)
    print(f"{aggregate.total:,} evaluations of {aggregate.sessions:,} sessions: {counts}")
    if aggregate.keys_left_out:
        print(describe_keys_left_out(aggregate.keys_left_out))
    for category in aggregate.category_stats:
        values = ", ".join(f"{count:,} {value}" for value, count in category.values.items())
        print_line(f"{category.key}: {values}")
    rows = []
    for one in aggregate.score_stats:
        spread = format_together(one.key, one.min, one.p50, one.max, is_unit=reading.is_unit(one.key))
        rows.append((one.key, one.count, *figure_and_bar(one.key, one.avg, reading), *spread))
    print_table(("score", "count", "avg", "", "min", "p50", "max"), rows)


def jobs(
    session: o.Sessions = None,
    evaluator: o.Evaluators = None,
    status: Annotated[o.Many, o.valued("NAME", "pending or polling.")] = None,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    most = None if everything else limit
    listing = Api().jobs(session_id=session, evaluator=evaluator, status=status, limit=most)
    if as_json:
        return print_json_list("jobs", listing.json_rows())
    headings = "session", "evaluator", "status", "attempts", "next attempt (UTC)", "last error"
    return print_table(headings, map(_job_cells, listing), "No job is in flight.")


def _job_cells(job: Job) -> tuple[object, ...]:
    next_attempt = format_utc(job.next_attempt_at)
    return job.session_id, job.evaluator, job.status, job.attempt_count, next_attempt, job.last_error


@o.with_options({"evaluator": o.Evaluators})
def re_evaluate(
    session_id: Annotated[str, typer.Argument(metavar="ID", help="The session's id.")],
    query: o.Given,
    wait: Annotated[bool, o.flag("--wait", "Wait for the result, and show it.")] = False,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    before = _latest_results(api.session(session_id)) if wait else []
    api.re_evaluate(session_id, **query)
    if not wait:
        return print_json(api.last_json()) if as_json else print("Queued.")
    session = _wait_until_scored(api, session_id, split_commas(query.get("evaluator", [])))
    results = [result for result in _latest_results(session) if result not in before]
    for result in results:
        if as_json:
            print_json(api.last_json()["evaluators"][result.evaluator]["latest"])
            continue
        if len(results) > 1:
            print(f"{result.evaluator}:")
        print_result(result, api.load_reading())
    if failed := [result for result in results if result.status is not EvaluationStatus.DONE]:
        raise CommandError(f"the evaluation ended as {failed[0].status}")
    if not results:
        raise CommandError("it waits: its evaluator is paused or off")
    return None


def _latest_results(session: Session) -> list[Evaluation]:
    return [standing.latest for standing in session.evaluators.values() if standing.latest]


def _wait_until_scored(api: Api, session_id: str, evaluators: list[str]) -> Session:
    """Returns the session once none of these evaluators, or with none named none at all, is at work on it."""
    while True:
        session = api.session(session_id)
        states = {
            one.state for name, one in session.evaluators.items() if name in evaluators or not evaluators
        }
        if states.isdisjoint((EvaluationState.QUEUED, EvaluationState.EVALUATING)):
            return session
        time.sleep(0.2)
