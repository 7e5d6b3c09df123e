"""Counts a backfill's sessions, and estimates a judge's cost from the prompts of a few of them."""

import asyncio
from statistics import mean

from runscore.judge import prompt
from runscore.judge.transcript import transcript_text_for_judge
from runscore_contracts.backfills import Estimate
from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.rubrics import Rubric
from runscore_domain.errors import TranscriptTooLargeError, UnknownSessionError
from runscore_domain.pricing import usage_with_cost
from runscore_runtime.backends import Backends
from runscore_store.records.backfills import writes
from runscore_store.records.evaluators import reads as evaluators
from runscore_store.records.sessions import transcripts
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluators import EvaluatorRow

_SAMPLE = 20
_BYTES_A_TOKEN = 3.5
_TOKENS_A_GRADE = 120


async def estimate_backfill(backends: Backends, slice: Slice, evaluator: EvaluatorRow) -> Estimate:
    total = await writes.count_sessions(backends.database, slice, evaluator)
    if not (evaluator.is_judge and total):
        return Estimate(total=total)
    database, rubric = backends.database, Rubric.model_validate(evaluator.judge)
    sizes = []
    for session_id in await writes.sample_session_ids(database, slice, evaluator, _SAMPLE):
        try:
            head = await transcripts.load_transcript_head(database, slice.scope, session_id)
            exported = await transcripts.build_transcript(database, head, folded=True)
            sizes.append(await asyncio.to_thread(_prompt_bytes, rubric, exported))
        except (TranscriptTooLargeError, UnknownSessionError):
            sizes.append(0)
    # A reasoning model writes many times more than its grades, which only its own results show.
    written = await evaluators.average_output_tokens(database, evaluator.lane)
    written = written or _TOKENS_A_GRADE * len(rubric.criteria)
    each = Usage(input_tokens=round(mean(sizes or [0]) / _BYTES_A_TOKEN), output_tokens=round(written))
    cost = (await asyncio.to_thread(usage_with_cost, each, rubric.model or "")).cost_usd
    return Estimate(
        total=total, input_tokens=total * each.input_tokens, cost_usd=None if cost is None else total * cost
    )


def _prompt_bytes(rubric: Rubric, exported: bytes) -> int:
    run = EvalRequest.model_validate(parse_payload(exported.decode()))
    text, _ = transcript_text_for_judge(run, rubric.max_transcript_characters, rubric.hide)
    return len((prompt.system_prompt_for(rubric) + text).encode())
