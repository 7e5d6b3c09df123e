"""A rule-based evaluator to start from: `uvicorn runscore.reference_evaluator:app --port 9000`.

Its three scores are heuristics. They count and match text, and do not understand it: they find runs that
gave up, looped or made figures up, and miss an answer that is fluent and wrong. Copy this file and change
the rules to fit your agent. Each rule names the events behind its score, and returns None where it has
nothing to judge, so that an empty run neither lifts nor sinks the average.
"""

import json
import os
import re
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from runscore.evaluator import EvalRequest, EvalResponse, Evaluator, EvaluatorConfig

app = Evaluator(token=os.environ.get("EVALUATOR_TOKEN") or None)

GIVING_UP = re.compile(
    r"\bI(?: am|['\u2019]m) (?:unable|not able) to\b|\bI (?:cannot|can['\u2019]t|could not|couldn['\u2019]t)\b",
    re.IGNORECASE,
)
FIGURE = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?")


class ReasonedScore(NamedTuple):
    score: float | None
    reasoning: str


@app.config
def config() -> EvaluatorConfig:
    # Without this timeout, a run that crashes before its `agent_end` is never scored.
    return EvaluatorConfig(inactivity_timeout_secs=1800)


@app.evaluator
def evaluate(run: EvalRequest) -> EvalResponse:
    verdicts = {rule.__name__: rule(run) for rule in (helpfulness, tool_efficiency, factuality)}
    calls = len(run.conversation.tool_calls)
    errors = sum(event.is_error for event in run.events)
    ending = "Ended" if run.ended_at else "Never ended"
    return EvalResponse(
        scores={name: None if score is None else round(score, 2) for name, (score, _) in verdicts.items()},
        reasoning={name: verdict.reasoning for name, verdict in verdicts.items()},
        summary=f"{ending}. Events: {len(run.events)}, tool calls: {calls}, errors: {errors}.",
        evaluator_version="reference-2",
    )


def helpfulness(run: EvalRequest) -> ReasonedScore:
    """Did the run finish, with an answer, and without giving up?"""
    answer, answered_at = run.conversation.answer, run.conversation.answer_event_id
    if (gap := run.blind_spot) and not any(event.is_error for event in run.events):
        return ReasonedScore(None, f"Not known: {gap.cause}. {gap.cure}")
    if answered_at is None:
        return ReasonedScore(0, "The agent never gave an answer.")
    leads = run.lead_agents
    own = [event for event in run.events if str(event.payload.get("agent_id", run.agent_id)) in leads]
    last_end = next((event for event in reversed(own) if event.event_type == "agent_end"), None)
    last_step = next((event for event in reversed(own) if event.event_type in ("tool_result", "error")), None)

    faults: list[tuple[float, str]] = []
    if last_end is None:
        faults.append((0.4, f"The run stopped at {event_citation(run.events[-1].id)} without ending."))
    elif last_end.is_error:
        faults.append((0.4, f"The run ended in failure at {event_citation(last_end.id)}."))
    if phrase := GIVING_UP.search(answer):
        faults.append((0.3, f'The last answer, {event_citation(answered_at)}, gives up: "{phrase[0]}".'))
    if last_step and last_step.is_error:
        faults.append((0.2, f"Nothing succeeded after the error at {event_citation(last_step.id)}."))
    reasoning = " ".join(reason for _, reason in faults)
    ended_well = f"Answered at {event_citation(answered_at)} and ended well."
    return ReasonedScore(1 - sum(cost for cost, _ in faults), reasoning or ended_well)


def tool_efficiency(run: EvalRequest) -> ReasonedScore:
    """Scores the share of tool calls that got a result, without an error, and did not repeat an earlier call."""
    calls = run.conversation.tool_calls
    if not calls:
        return ReasonedScore(None, "No tool was called.")
    succeeded: set[str] = set()
    wasted: defaultdict[str, list[int]] = defaultdict(list)
    for call in calls:
        # Where a call's input was not recorded, nothing shows that it is a repeat.
        request = value_as_text([call.name, call.event_id if call.input is None else call.input, call.output])
        if call.result_event_id is None:
            wasted["Got no result"].append(call.event_id)
        elif call.error:
            wasted["Failed"].append(call.event_id)
        elif request in succeeded:
            wasted["Repeated an earlier call"].append(call.event_id)
        else:
            succeeded.add(request)
    details = "".join(f" {fault}: {event_citation(*event_ids)}." for fault, event_ids in wasted.items())
    reasoning = f"Useful tool calls: {len(succeeded)} of {len(calls)}.{details}"
    return ReasonedScore(len(succeeded) / len(calls), reasoning)


def factuality(run: EvalRequest) -> ReasonedScore:
    """Scores the share of the answers' figures that the agent was given. A figure it worked out counts against it."""
    given: set[Decimal] = set()
    stated: dict[Decimal, int | None] = {}
    for event_id, (told, said) in told_and_said_by_event(run).items():
        given |= figures_in(told)
        for figure in figures_in(said):
            stated.setdefault(figure, None if figure in given else event_id)
    if not stated:
        return ReasonedScore(None, "The answers state no figure to check.")
    unsupported = [
        f"{figure} ({event_citation(at)})" for figure, at in sorted(stated.items()) if at is not None
    ]
    supported = len(stated) - len(unsupported)
    reasoning = f"Figures found in the prompts or tool results: {supported} of {len(stated)}."
    if unsupported:
        reasoning += f" Not found: {', '.join(unsupported[:5])}."
    return ReasonedScore(supported / len(stated), reasoning)


def told_and_said_by_event(run: EvalRequest) -> dict[int, tuple[str, str]]:
    """Returns what each event told an agent, and what an agent said in it. An agent's own words are no evidence."""
    told: defaultdict[int, str] = defaultdict(str)
    said: defaultdict[int, str] = defaultdict(str)
    for turn in run.conversation.turns:
        if turn.role != "assistant":
            told[turn.event_id] += f" {turn.text}"
        elif not turn.is_history:
            said[turn.event_id] += f" {turn.text}"
    for event in run.events:
        told[event.id] += value_as_text([event.payload.get("output"), event.payload.get("error")])
        if event.event_type == "agent_end":
            said[event.id] += value_as_text(event.payload.get("summary"))
    if (answered_at := run.conversation.answer_event_id) is not None:
        said[answered_at] += f" {run.conversation.answer}"
    return {event.id: (told[event.id], said[event.id]) for event in run.events}


def figures_in(text: str) -> set[Decimal]:
    """Single digits are left out: most are list numbers or counts."""
    figures = {Decimal(figure.replace(",", "")) for figure in FIGURE.findall(text)}
    return {figure for figure in figures if figure not in range(10)}


def value_as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def event_citation(*event_ids: int) -> str:
    more = f" and {len(event_ids) - 5} more" if len(event_ids) > 5 else ""
    return ", ".join(f"event {event_id}" for event_id in event_ids[:5]) + more
