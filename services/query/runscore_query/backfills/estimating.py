"""Counts a backfill's sessions, and estimates a judge's cost from a few of their prompts and from its real calls."""

import asyncio

from runscore.judge.prompt import judge_version
from runscore_contracts.backfills import Estimate, EstimateBasis
from runscore_contracts.evaluations import Usage
from runscore_contracts.rubrics import Rubric
from runscore_domain.errors import TranscriptTooLargeError, UnknownSessionError
from runscore_domain.estimates import MeasuredCall, estimate_judge_cost
from runscore_domain.pricing import judges_usage_with_cost
from runscore_query.evaluators.prompt_sizes import prompt_bytes
from runscore_runtime.backends import Backends
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.backfills import writes
from runscore_store.records.evaluators import usage
from runscore_store.records.orgs.reads import load_org_prices
from runscore_store.records.sessions import transcripts
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluators import EvaluatorRow

_SAMPLE = 20


async def estimate_backfill(backends: Backends, slice: Slice, evaluator: EvaluatorRow) -> Estimate:
    database, scope = backends.database, slice.scope
    total = await writes.count_sessions(database, slice, evaluator)
    if not (evaluator.is_judge and total):
        return Estimate(total=total)
    rubric = Rubric.model_validate(evaluator.judge)
    sample = await writes.sample_session_ids(database, slice, evaluator, _SAMPLE)
    sizes = [await _load_prompt_bytes(database, scope, rubric, session_id) for session_id in sample]
    basis, calls = await _load_measured_calls(database, scope, evaluator, rubric)
    org_prices = await load_org_prices(database, scope.org_id)

    def price(input_tokens: int, output_tokens: int) -> float | None:
        used = Usage(input_tokens=input_tokens, output_tokens=output_tokens, model=rubric.model or "")
        return judges_usage_with_cost(used, evaluator.endpoint or "", org_prices).cost_usd

    # The first look-up loads the prices.
    return await asyncio.to_thread(
        estimate_judge_cost, max(total, len(sizes)), sizes or [0], calls, basis, len(rubric.criteria), price
    )


async def _load_measured_calls(
    database: Database, scope: Scope, evaluator: EvaluatorRow, rubric: Rubric
) -> tuple[EstimateBasis, list[MeasuredCall]]:
    """Returns the latest calls with this very rubric, or else with the same model. Another model's say nothing."""
    model = rubric.model or ""
    versions = {EstimateBasis.THIS_RUBRIC: judge_version(rubric, model), EstimateBasis.OTHER_RUBRIC: None}
    for basis, version in versions.items():
        calls = await usage.latest_trial_calls(database, scope, model, version, _SAMPLE)
        for result in await usage.latest_paid_results(database, evaluator.lane, model, version, _SAMPLE):
            if size := await _load_prompt_bytes(database, scope, rubric, result.session_id):
                calls.append(MeasuredCall(size, result.input_tokens, result.output_tokens))
        if calls:
            return basis, calls
    return EstimateBasis.GUESS, []


async def _load_prompt_bytes(database: Database, scope: Scope, rubric: Rubric, session_id: str) -> int:
    """Returns 0 for a session that would not be sent."""
    try:
        head = await transcripts.load_transcript_head(database, scope, session_id)
        transcript = await transcripts.build_transcript(database, head, folded=True)
    except (TranscriptTooLargeError, UnknownSessionError):
        return 0
    return await asyncio.to_thread(prompt_bytes, rubric, transcript)
