"""A sample evaluator. Replace its two dimensions with the ones that were approved."""

import os

from runscore.evaluator import EvalRequest, EvalResponse, Evaluator, EvaluatorConfig

app = Evaluator(token=os.environ.get("EVALUATOR_TOKEN"))


@app.config
def config() -> EvaluatorConfig:
    return EvaluatorConfig(inactivity_timeout_secs=1800)


def finished(run: EvalRequest) -> tuple[float | None, str]:
    if run.ended_at is None:
        return 0, "The run never ended."
    return 1, "The run ended."


def tool_success(run: EvalRequest) -> tuple[float | None, str]:
    results = [event for event in run.events if event.event_type == "tool_result"]
    if not results:
        return None, "No tool returned."
    failed = [event.id for event in results if event.is_error]
    return 1 - len(failed) / len(results), f"Failed at events {failed}." if failed else "Every tool worked."


@app.evaluator
def evaluate(run: EvalRequest) -> EvalResponse:
    found = {dimension.__name__: dimension(run) for dimension in (finished, tool_success)}
    return EvalResponse(
        scores={name: score for name, (score, _) in found.items()},
        reasoning={name: why for name, (_, why) in found.items()},
        evaluator_version="v1",
    )
