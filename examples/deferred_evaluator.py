"""An evaluator for work that outlasts a request: it answers `pending`, and Runscore polls for the result.

    uvicorn deferred_evaluator:app --app-dir examples --port 9000

Its jobs live in memory, so run one copy. With several, keep the jobs where all of them can read them.
"""

import asyncio
import os
import uuid

from runscore.evaluator import EvalRequest, EvalResponse, EvaluationError, Evaluator, JobPending

KEEP_RESULT_SECS = 3600

app = Evaluator(token=os.environ.get("EVALUATOR_TOKEN") or None)
jobs: dict[str, asyncio.Task[EvalResponse]] = {}


async def judge(run: EvalRequest) -> EvalResponse:
    await asyncio.sleep(1)  # Your slow model call goes here.
    errors = [event.id for event in run.events if event.is_error]
    return EvalResponse(
        scores={"error_free": not errors},
        reasoning={"error_free": f"Errors at events {errors}." if errors else "No event is an error."},
    )


@app.evaluator
async def start(run: EvalRequest) -> JobPending:
    # A retry carries the same key, so the work is not started, or paid for, twice.
    job_id = run.idempotency_key or uuid.uuid4().hex
    if job_id not in jobs:
        jobs[job_id] = asyncio.create_task(judge(run))
        # Not forgotten at the first poll: its answer may be lost on the way.
        asyncio.get_running_loop().call_later(KEEP_RESULT_SECS, jobs.pop, job_id)
    return JobPending(job_id=job_id, next_poll_secs=1)


@app.job_lookup
async def look_up(job_id: str) -> EvalResponse | JobPending:
    if job_id not in jobs:
        raise EvaluationError("the job was lost when the evaluator restarted")
    job = jobs[job_id]
    return job.result() if job.done() else JobPending(job_id=job_id, next_poll_secs=1)
