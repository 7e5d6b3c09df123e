"""Sends the simulated runs through the real pipeline and prints their scores."""

import asyncio
import random
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from runscore import reference_evaluator
from runscore.api import Api, ApiError
from runscore.evaluator import Evaluator
from runscore_cli import serving
from runscore_cli.commands.causes import print_explanation
from runscore_cli.commands.labels import print_agreement
from runscore_cli.demo import agents, policy, reviewers
from runscore_cli.display import print_table
from runscore_cli.failure import CommandError
from runscore_cli.local.stack import (
    StackOptions,
    describe_ready_stack,
    run_with_programs,
    running_local_stack,
)
from runscore_cli.score_display import print_result
from runscore_contracts.figures import format_measure
from runscore_contracts.orgs import DEFAULT_SLUG
from runscore_contracts.times import parse_time
from runscore_runtime.backends import Backends
from runscore_runtime.http.server import serving as serving_http
from runscore_runtime.waiting import pause
from runscore_store.database.scope import DEFAULT_ORG_ID, Scope
from runscore_store.records.sessions import reads as sessions

_MEASURES = ("helpfulness", "tool_efficiency", "factuality", f"{policy.NAME}/within_budget")
_SCORED_WITHIN_SECS = 120
_BETWEEN_RUNS_SECS = 20
_DASHBOARD = {
    "name": "Agent quality",
    "description": f"Simulated runs of three agents, and simulated labels. {agents.WORSE_RELEASE} is the bad release.",
    "definition": {"filters": {"window": "7d"}, "display": {"featured_keys": _MEASURES}},
}


def run_demo(options: StackOptions, *, exit_when_scored: bool) -> None:
    async def demo() -> None:
        token = secrets.token_hex(24)
        evaluator = Evaluator(token)
        evaluator.evaluator(reference_evaluator.evaluate)
        evaluator.config(reference_evaluator.config)
        rules = Evaluator(token)
        rules.evaluator(policy.evaluate_against_policy)
        rules.config(reference_evaluator.config)
        listener, rules_listener = (serving.open_listening_socket("127.0.0.1", 0) for _ in range(2))
        settings = {"evaluator_endpoint": serving.listener_url(listener), "evaluator_token": token}
        async with (
            serving_http(evaluator, listener),
            serving_http(rules, rules_listener),
            running_local_stack(options, _refuse_real_data, nats_prefix="runscore_demo", **settings) as stack,
        ):
            # With its own transport the client uses no proxy. It blocks, so it works on a thread beside the server.
            api = Api(stack.url, stack.key, DEFAULT_SLUG, transport=httpx.HTTPTransport())
            _, simulated = await _count_all_and_simulated_sessions(stack.backends)
            try:
                rules_url = serving.listener_url(rules_listener)
                await asyncio.to_thread(_add_policy_evaluator, api, rules_url, token)
                if not simulated:
                    await asyncio.to_thread(_send_history, api)
                for step in (_wait_until_scored, _print_scores, _print_worst_run, _print_agreement):
                    await asyncio.to_thread(step, api)
            except ApiError as error:
                raise CommandError(f"the demo's server answered: {error}") from None
            if not exit_when_scored:
                print(await describe_ready_stack(stack, options, "/dashboards"), flush=True)
                await _keep_sending_simulated_runs(api)

    run_with_programs(options, demo)


async def _count_all_and_simulated_sessions(backends: Backends) -> tuple[int, int]:
    scope = Scope(DEFAULT_ORG_ID)
    return await sessions.count_all_and_with_id_prefix(backends.database, scope, agents.SESSION_PREFIX)


async def _refuse_real_data(backends: Backends) -> None:
    """Simulated runs must not get into real figures, nor real runs to the demo's evaluator."""
    total, simulated = await _count_all_and_simulated_sessions(backends)
    if total and not simulated:
        raise CommandError("this database holds real runs; unset DATABASE_URL, or choose another --data-dir")


def _add_policy_evaluator(api: Api, url: str, token: str) -> None:
    """The evaluator has another port each time that the demo runs."""
    if any(evaluator.name == policy.NAME for evaluator in api.evaluators()):
        api.change_evaluator(policy.NAME, url=url, token=token)
    else:
        api.add_evaluator(name=policy.NAME, sample_rate=policy.SAMPLE_RATE, url=url, token=token)


def _send_history(api: Api) -> None:
    if not api.dashboards():
        api.create_dashboard(**_DASHBOARD)
    # One request is one transaction, so an interrupted demo leaves all of its runs or none.
    api.send_events(agents.simulated_history_events(datetime.now(UTC)))


def _wait_until_scored(api: Api) -> None:
    deadline = time.monotonic() + _SCORED_WITHIN_SECS
    while any(api.sessions(evaluation_state=["queued", "evaluating"], limit=1)):
        if time.monotonic() > deadline:
            raise CommandError(f"the runs were not all scored within {_SCORED_WITHIN_SECS} s")
        time.sleep(0.2)


def _print_scores(api: Api) -> None:
    rows = []
    for release in agents.RELEASES:
        aggregate = api.aggregate(release=release, latest_per_session=True)
        means = {one.key: format_measure(one.key, one.avg, is_unit=True) for one in aggregate.score_stats}
        rows.append((release, aggregate.sessions, *map(means.get, _MEASURES)))
    print(
        "Simulated runs of three sample agents, scored by the reference evaluator, and a quarter by `policy`:\n"
    )
    print_table(("release", "runs", *_MEASURES), rows)
    sides = {"by": "release", "baseline": agents.RELEASES[0], "candidate": agents.WORSE_RELEASE}
    worse = ", ".join(score.key for score in api.compare(**sides).scores if score.verdict == "worse")
    print(f"\nClearly worse in {sides['candidate']} than in {sides['baseline']}: {worse or 'nothing'}.")
    print("\nWhy?")
    print_explanation(api.explain(**sides, measure="tool_efficiency"), with_commands=False)


def _print_worst_run(api: Api) -> None:
    results = api.evaluations(release=agents.WORSE_RELEASE, evaluator="default", limit=200)
    if not (scored := [result for result in results if result.scores]):
        raise CommandError("the reference evaluator scored no run")
    worst = min(
        scored, key=lambda one: sum(1 if score is None else score for score in (one.scores or {}).values())
    )
    print(f"\nThe worst run of {worst.release}: {worst.session_id} ({worst.agent_id})")
    print_result(worst)


def _print_agreement(api: Api) -> None:
    if not any(api.labels(limit=1)):
        api.add_labels(reviewers.simulate_labels(list(api.sessions())))
    print("\nHow far can the evaluator be trusted? These labels are simulated too.")
    print_agreement(api.agreement(score=reviewers.SCORE))
    print()


async def _keep_sending_simulated_runs(api: Api) -> None:
    """Plays a new run now and then, at its own pace, so that the live stream has something to show."""
    chance = random.Random()
    while True:
        for event in agents.simulated_run_events(chance, datetime.now(UTC)):
            await pause((parse_time(event["timestamp"]) - datetime.now(UTC)).total_seconds())
            with suppress(ApiError):
                await asyncio.to_thread(api.send_events, [event])
        await pause(_BETWEEN_RUNS_SECS)
