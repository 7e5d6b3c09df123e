"""Runs `runscore judge`, which serves a judge as an evaluator."""

import os

from runscore.judge import rubric as rubrics
from runscore.judge.asking import Judge
from runscore.judge.serving import ServedJudge
from runscore_cli import serving
from runscore_cli.failure import CommandError, Exit
from runscore_runtime.http import server
from runscore_runtime.waiting import until_cancelled

_PROVIDER_TIMEOUT_SECS = 900


def run_judge(
    sources: list[str],
    base_url: str | None,
    model: str | None,
    host: str,
    port: int,
    defer_after_secs: float,
    concurrency: int,
) -> None:
    try:
        rubric = rubrics.load_merged_rubric(sources)
    except rubrics.RubricError as error:
        raise CommandError(str(error), Exit.USAGE) from None
    model, token = model or rubric.model, os.environ.get("EVALUATOR_TOKEN", "").strip() or None
    if not (base_url and base_url.startswith(("http://", "https://"))):
        example = "like http://127.0.0.1:8000/v1; there is no default"
        raise CommandError(f"give --base-url or OPENAI_BASE_URL, {example}", Exit.USAGE)
    if not model:
        raise CommandError("give --model, or `model` in the rubric", Exit.USAGE)
    if token is None and host not in ("127.0.0.1", "localhost", "::1"):
        risk = f"anyone who can reach {host} could spend on your model"
        raise CommandError(f"set EVALUATOR_TOKEN, or {risk}", Exit.USAGE)
    api_key = os.environ.get("OPENAI_API_KEY", "").strip()
    judge = Judge(rubric, model, base_url, api_key, _PROVIDER_TIMEOUT_SECS)
    served = ServedJudge(judge, defer_after_secs=defer_after_secs, concurrency=concurrency)

    async def serve() -> None:
        with serving.open_listening_socket(host, port) as listener:
            async with server.serving(served.as_evaluator(token), listener):
                print(f"The judge {judge.version} is ready at {serving.listener_url(listener)}", flush=True)
                await until_cancelled()

    serving.run_until_stopped("runscore-judge", serve)
