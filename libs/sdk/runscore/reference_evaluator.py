"""A rule-based evaluator to start from: `uvicorn runscore.reference_evaluator:app --port 9000`.

Its three scores are heuristics. They count and match text, and do not understand it: they find runs that
gave up, looped or made figures up, and miss an answer that is fluent and wrong. Copy this file and change
the rules to fit your agent. Each rule names the events behind its score, and returns None where it has
nothing to judge, so that an empty run neither lifts nor sinks the average.
"""

import json
import os
import re
from collections import defaultdict, deque
from decimal import Decimal
from typing import NamedTuple

from runscore.evaluator import AgentEvent, EvalRequest, EvalResponse, Evaluator, EvaluatorConfig

app = Evaluator(token=os.environ.get("EVALUATOR_TOKEN") or None)

GIVING_UP = re.compile(
    r"\bI(?: am|['\u2019]m) (?:unable|not able) to\b|\bI (?:cannot|can['\u2019]t|could not|couldn['\u2019]t)\b",
    re.IGNORECASE,
)
FIGURE = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?")


class Verdict(NamedTuple):
    score: float | None
    reasoning: str


@app.config
def config() -> EvaluatorConfig:
    # Without this, a run that crashes before its `agent_end` is never scored.
    return EvaluatorConfig(inactivity_timeout_secs=1800)


@app.evaluator
def evaluate(run: EvalRequest) -> EvalResponse:
    verdicts = {rule.__name__: rule(run) for rule in (helpfulness, tool_efficiency, factuality)}
    calls = sum(event.event_type == "tool_use" for event in run.events)
    errors = sum(event.is_error for event in run.events)
    ending = "Ended" if run.ended_at else "Never ended"
    return EvalResponse(
        scores={name: None if score is None else round(score, 2) for name, (score, _) in verdicts.items()},
        reasoning={name: verdict.reasoning for name, verdict in verdicts.items()},
        summary=f"{ending}. Events: {len(run.events)}, tool calls: {calls}, errors: {errors}.",
        evaluator_version="reference-1",
    )


def helpfulness(run: EvalRequest) -> Verdict:
    """Did the run finish, with an answer, and without giving up?"""
    leads = run.lead_agents
    own = [event for event in run.events if event.payload.get("agent_id", run.agent_id) in leads]
    answers = [event for event in own if answer_in(event)]
    if not answers:
        return Verdict(0, "The agent never gave an answer.")
    answer = answers[-1]
    last_end = next((event for event in reversed(own) if event.event_type == "agent_end"), None)
    last_step = next((event for event in reversed(own) if event.event_type in ("tool_result", "error")), None)

    faults: list[tuple[float, str]] = []
    if last_end is None:
        faults.append((0.4, f"The run stopped at {cite(run.events[-1:])} without ending."))
    elif last_end.is_error:
        faults.append((0.4, f"The run ended in failure at {cite([last_end])}."))
    if phrase := GIVING_UP.search(answer_in(answer)):
        faults.append((0.3, f'The last answer, {cite([answer])}, gives up: "{phrase[0]}".'))
    if last_step and last_step.is_error:
        faults.append((0.2, f"Nothing succeeded after the error at {cite([last_step])}."))
    reasoning = " ".join(reason for _, reason in faults) or f"Answered at {cite([answer])} and ended well."
    return Verdict(1 - sum(cost for cost, _ in faults), reasoning)


def tool_efficiency(run: EvalRequest) -> Verdict:
    """The share of tool calls that got a result, without an error, and did not repeat an earlier success."""
    calls = paired_calls(run.events)
    if not calls:
        return Verdict(None, "No tool was called.")
    succeeded: set[str] = set()
    wasted: defaultdict[str, list[AgentEvent]] = defaultdict(list)
    for call, result in calls:
        request = as_text([call.payload.get("tool_name"), call.payload.get("input")])
        if result is None:
            wasted["Got no result"].append(call)
        elif result.is_error:
            wasted["Failed"].append(call)
        elif request in succeeded:
            wasted["Repeated an earlier call"].append(call)
        else:
            succeeded.add(request)
    details = "".join(f" {fault}: {cite(events)}." for fault, events in wasted.items())
    return Verdict(
        len(succeeded) / len(calls), f"Useful tool calls: {len(succeeded)} of {len(calls)}.{details}"
    )


def factuality(run: EvalRequest) -> Verdict:
    """The share of figures in the answers that the agent had been given. One that it worked out counts against it."""
    given: set[Decimal] = set()
    stated: dict[Decimal, AgentEvent | None] = {}
    for event in run.events:
        given |= figures_in(evidence_in(event))
        for figure in figures_in(answer_in(event)):
            stated.setdefault(figure, None if figure in given else event)
    if not stated:
        return Verdict(None, "The answers state no figure to check.")
    unsupported = [f"{figure} ({cite([event])})" for figure, event in sorted(stated.items()) if event]
    supported = len(stated) - len(unsupported)
    reasoning = f"Figures found in the prompts or tool results: {supported} of {len(stated)}."
    if unsupported:
        reasoning += f" Not found: {', '.join(unsupported[:5])}."
    return Verdict(supported / len(stated), reasoning)


def paired_calls(events: list[AgentEvent]) -> list[tuple[AgentEvent, AgentEvent | None]]:
    """Real agents reuse `tool_call_id`, so a result goes to the oldest call that is still waiting for one."""
    calls = [event for event in events if event.event_type == "tool_use"]
    waiting: defaultdict[str, deque[AgentEvent]] = defaultdict(deque)
    results: dict[int, AgentEvent] = {}
    for event in events:
        key = as_text(event.payload.get("tool_call_id") or event.payload.get("tool_name"))
        if event.event_type == "tool_use":
            waiting[key].append(event)
        elif event.event_type == "tool_result" and waiting[key]:
            results[waiting[key].popleft().id] = event
    return [(call, results.get(call.id)) for call in calls]


def answer_in(event: AgentEvent) -> str:
    """What the model said. `content` is text, a list of blocks, or null when it only called a tool."""
    if event.event_type == "agent_end":
        return as_text(event.payload.get("summary")).strip()
    if event.event_type != "model_response":
        return ""
    content = event.payload.get("content")
    blocks = content if isinstance(content, list) else [content]
    return " ".join(
        as_text(block.get("text") if isinstance(block, dict) else block) for block in blocks
    ).strip()


def evidence_in(event: AgentEvent) -> str:
    """What the agent was told, leaving out its own earlier answers."""
    messages = event.payload.get("messages")
    told = [
        message
        for message in (messages if isinstance(messages, list) else [messages])
        if not (isinstance(message, dict) and message.get("role") == "assistant")
    ]
    return as_text([told, *map(event.payload.get, ("goal", "system", "output", "error", "response"))])


def figures_in(text: str) -> set[Decimal]:
    """Single digits are left out: most are list numbers or counts."""
    figures = {Decimal(figure.replace(",", "")) for figure in FIGURE.findall(text)}
    return {figure for figure in figures if figure not in range(10)}


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def cite(events: list[AgentEvent]) -> str:
    more = f" and {len(events) - 5} more" if len(events) > 5 else ""
    return ", ".join(f"event {event.id}" for event in events[:5]) + more
