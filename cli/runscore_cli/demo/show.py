"""Sends the simulated runs through the real pipeline and prints their scores."""

import json
import random
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import httpx

from runscore import reference_evaluator
from runscore.evaluator import Evaluator
from runscore_cli import display, serving
from runscore_cli.client.causes import print_explanation
from runscore_cli.client.labels import print_agreement
from runscore_cli.demo import agents, policy, reviewers
from runscore_cli.failure import CommandError
from runscore_cli.local.stack import StackOptions, describe, ensure_programs, local_stack
from runscore_contracts.analysis import Aggregate
from runscore_contracts.causes import Explanation
from runscore_contracts.evaluations import EvaluationPage
from runscore_contracts.labels import Agreement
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
        rules.evaluator(policy.evaluate)
        rules.config(reference_evaluator.config)
        listener, rules_listener = (serving.listen("127.0.0.1", 0) for _ in range(2))
        settings = {"evaluator_endpoint": serving.url_of(listener), "evaluator_token": token}
        async with (
            serving_http(evaluator, listener),
            serving_http(rules, rules_listener),
            local_stack(options, _refuse_real_data, nats_prefix="runscore_demo", **settings) as stack,
            httpx.AsyncClient(
                base_url=f"{stack.url}/v1",
                headers={"Authorization": f"Bearer {stack.key}"},
                timeout=60,
                trust_env=False,
            ) as api,
        ):
            try:
                await _add_policy(api, serving.url_of(rules_listener), token)
                await _send_history(api, stack.backends)
                await _print_scores(api)
                await _check_the_judge(api)
            except httpx.HTTPStatusError as error:
                raise CommandError(f"the demo's server answered: {error.response.text}") from None
            if not exit_when_scored:
                print(await describe(stack, options, "/dashboards"), flush=True)
                await _keep_sending(api)

    ensure_programs(options)
    serving.run_until_stopped("runscore", demo)


async def _refuse_real_data(backends: Backends) -> None:
    """Simulated runs must not get into real figures, nor real runs to the demo's evaluator."""
    total, simulated = await sessions.count_with_prefix(
        backends.database, Scope(DEFAULT_ORG_ID), agents.SESSION_PREFIX
    )
    if total and not simulated:
        raise CommandError("this database holds real runs; unset DATABASE_URL, or choose another --data-dir")


async def _add_policy(api: httpx.AsyncClient, url: str, token: str) -> None:
    """It has another port each time."""
    address = {"url": url, "token": token}
    added = await api.post(
        "/evaluators", json={"name": policy.NAME, "sample_rate": policy.SAMPLE_RATE, **address}
    )
    if added.status_code == httpx.codes.CONFLICT:
        added = await api.patch(f"/evaluators/{policy.NAME}", json=address)
    added.raise_for_status()


async def _send_history(api: httpx.AsyncClient, backends: Backends) -> None:
    _, simulated = await sessions.count_with_prefix(
        backends.database, Scope(DEFAULT_ORG_ID), agents.SESSION_PREFIX
    )
    if not simulated:
        if not (await api.get("/dashboards")).raise_for_status().json()["dashboards"]:
            (await api.post("/dashboards", json=_DASHBOARD)).raise_for_status()
        # One request is one transaction, so an interrupted demo leaves all of its runs or none.
        await _send(api, agents.simulate_history(datetime.now(UTC)))
    for _ in range(_SCORED_WITHIN_SECS * 5):
        waiting = await api.get("/sessions", params={"evaluation_state": "queued,evaluating", "limit": 1})
        if not waiting.raise_for_status().json()["sessions"]:
            return
        await pause(0.2)
    raise CommandError(f"the runs were not all scored within {_SCORED_WITHIN_SECS} s")


async def _check_the_judge(api: httpx.AsyncClient) -> None:
    if not (await api.get("/labels", params={"limit": 1})).raise_for_status().json()["labels"]:
        page, rows = {"next_cursor": ""}, list[dict[str, Any]]()
        while page["next_cursor"] is not None:
            listed = await api.get("/sessions", params={"limit": 200, "cursor": page["next_cursor"]})
            page = listed.raise_for_status().json()
            rows += listed.json()["sessions"]
        (await api.post("/labels", json={"labels": reviewers.simulate_labels(rows)})).raise_for_status()
    answer = await api.get("/agreement", params={"score": reviewers.SCORE})
    print("How far can the evaluator be trusted? These labels are simulated too.")
    print_agreement(Agreement.model_validate(answer.raise_for_status().json()))
    print()


async def _keep_sending(api: httpx.AsyncClient) -> None:
    """Plays a new run now and then, at its own pace, so that the live stream has something to show."""
    chance = random.Random()
    while True:
        for event in agents.simulate_run(chance, datetime.now(UTC)):
            await pause((parse_time(event["timestamp"]) - datetime.now(UTC)).total_seconds())
            with suppress(httpx.HTTPError):
                await _send(api, [event])
        await pause(_BETWEEN_RUNS_SECS)


async def _send(api: httpx.AsyncClient, events: list[agents.Event]) -> None:
    (await api.post("/events", content="\n".join(map(json.dumps, events)))).raise_for_status()


async def _aggregate(api: httpx.AsyncClient, **filters: str) -> Aggregate:
    response = await api.get("/evaluations/aggregate", params={"latest_per_session": "true", **filters})
    return Aggregate.model_validate_json(response.raise_for_status().content)


async def _print_scores(api: httpx.AsyncClient) -> None:
    rows = []
    for release in agents.RELEASES:
        aggregate = await _aggregate(api, release=release)
        means = {stat.key: stat.avg for stat in aggregate.score_stats}
        rows.append((release, aggregate.sessions, *(display.figure(means.get(key)) for key in _MEASURES)))
    print(
        "Simulated runs of three sample agents, scored by the reference evaluator, and a quarter by `policy`:\n"
    )
    display.print_table(("release", "runs", *_MEASURES), rows)
    sides = {"by": "release", "baseline": agents.RELEASES[0], "candidate": agents.WORSE_RELEASE}
    compared = (await api.get("/evaluations/compare", params=sides)).raise_for_status().json()["scores"]
    worse = ", ".join(score["key"] for score in compared if score["verdict"] == "worse") or "nothing"
    print(f"\nClearly worse in {sides['candidate']} than in {sides['baseline']}: {worse}.")
    print("\nWhy?")
    explained = await api.get("/explain", params={**sides, "measure": "tool_efficiency"})
    print_explanation(Explanation.model_validate(explained.raise_for_status().json()), with_commands=False)
    response = await api.get(
        "/evaluations", params={"release": agents.WORSE_RELEASE, "evaluator": "default", "limit": 200}
    )
    scored = [
        row
        for row in EvaluationPage.model_validate(response.raise_for_status().json()).evaluations
        if row.scores
    ]
    if not scored:
        raise CommandError("the reference evaluator scored no run")
    worst = min(
        scored, key=lambda row: sum(1 if score is None else score for score in (row.scores or {}).values())
    )
    print(f"\nThe worst run of {worst.release}: {worst.session_id} ({worst.agent_id})")
    display.print_result(worst)
    print()
