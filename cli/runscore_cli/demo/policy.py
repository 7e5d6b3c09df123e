"""The demo's second evaluator: one rule of a shop's own, on a sample of the runs."""

from runscore.evaluator import EvalRequest

NAME = "policy"
SAMPLE_RATE = 0.25

_MOST_CALLS = 3


def evaluate_against_policy(run: EvalRequest) -> dict[str, object]:
    calls = run.conversation.tool_calls
    failed = [call for call in calls if call.error]
    within_budget = len(calls) <= _MOST_CALLS
    course = "smooth" if not failed else "stuck" if calls[-1].error else "recovered"
    return {
        "status": "done",
        "scores": {"within_budget": within_budget, "course": course},
        "reasoning": {
            "within_budget": f"It made {len(calls)} tool call(s), and may make {_MOST_CALLS}.",
            "course": f"A call failed at event {failed[-1].event_id}." if failed else "No call failed.",
        },
        "evaluator_version": "policy-1",
    }
