"""Tries an evaluator on a few real sessions, while someone waits."""

import asyncio
import json
import re
import time
import uuid

from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluators import Trial, TrialRequest, TrialResult
from runscore_domain.errors import TranscriptTooLargeError
from runscore_domain.next_step import Outcome, Pending, Result, Transient, failure, poll_interval
from runscore_query.evaluators.prompt_sizes import prompt_bytes
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.targets import HttpTarget, JudgeTarget, Target, open_target
from runscore_store.database.scope import Scope
from runscore_store.records.evaluators import reads, usage
from runscore_store.records.sessions import transcripts
from runscore_store.records.sessions.transcripts import TranscriptHead
from runscore_store.tables.evaluators import EvaluatorRow

_POLL_FOR_SECS = 60
_LONGEST_POLL_SECS = 5
_AT_ONCE = 3
_RESULT_FIELDS = ("status", "scores", "reasoning", "summary", "error", "usage")


async def run_trial(
    backends: Backends, scope: Scope, evaluator: EvaluatorRow, token: str | None, request: TrialRequest
) -> Trial:
    database = backends.database
    session_ids = request.session_ids or await reads.latest_ended_session_ids(
        database, scope, evaluator.filters, request.limit
    )
    heads = [
        await transcripts.load_transcript_head(database, scope, session_id)
        for session_id in dict.fromkeys(session_ids)
    ]
    not_found = set((evaluator.judge or {}).get("hide", ())) if heads else set()
    slots = asyncio.Semaphore(min(evaluator.max_concurrency or _AT_ONCE, _AT_ONCE))
    redactor = await reads.load_redactor(database, scope)
    measured: list[tuple[int, Usage]] = []

    async def try_one(target: Target, head: TranscriptHead) -> TrialResult:
        async with slots:
            started = time.monotonic()
            try:
                transcript = await transcripts.build_transcript(
                    database, head, folded=evaluator.takes_folded_transcripts
                )
                not_found.difference_update([name for name in not_found if _has_field(transcript, name)])
                result = await _evaluate_and_poll(target, transcript, backends.settings.wait_scale)
            except TranscriptTooLargeError as error:
                result = failure(str(error))
        duration_ms = round(1000 * (time.monotonic() - started))
        if isinstance(target, JudgeTarget) and (used := result.usage) and used.input_tokens:
            size = await asyncio.to_thread(prompt_bytes, target.judge.rubric, transcript)
            measured.append((size, used))
        result = redactor.masked_result(result) if redactor else result
        shown = {name: getattr(result, name) for name in _RESULT_FIELDS}
        return TrialResult(session_id=head.session_id, duration_ms=duration_ms, **shown)

    async with open_target(backends.settings, backends.database, evaluator, token) as target:
        results = await asyncio.gather(*(try_one(target, head) for head in heads))
    if isinstance(target, JudgeTarget):
        await usage.add_trial_calls(
            database, evaluator.lane, target.judge.model, target.judge.version, measured
        )
    return Trial(results=results, not_found_to_hide=sorted(not_found))


def _has_field(transcript: bytes, name: str) -> bool:
    spellings = (json.dumps(name, ensure_ascii=is_escaped).encode() for is_escaped in (True, False))
    return any(re.search(re.escape(spelling) + rb"\s*:", transcript) for spelling in spellings)


async def _evaluate_and_poll(target: Target, transcript: bytes, wait_scale: float) -> Result:
    outcome: Outcome = await target.evaluate(transcript, f"trial-{uuid.uuid4()}")
    deadline = time.monotonic() + _POLL_FOR_SECS
    while isinstance(outcome, Pending) and isinstance(target, HttpTarget) and time.monotonic() < deadline:
        interval_secs = poll_interval(outcome.next_poll_secs, 0, wait_scale=wait_scale)
        await asyncio.sleep(min(interval_secs, _LONGEST_POLL_SECS))
        outcome = await target.poll(outcome.remote_id)
    if isinstance(outcome, Pending):
        return failure(f"it was still pending after {_POLL_FOR_SECS} s, which is as long as a trial waits")
    return failure(outcome.cause) if isinstance(outcome, Transient) else outcome
