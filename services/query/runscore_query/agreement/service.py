import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from runscore_contracts.labels import Agreement, Check, Label
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import AgreementQuery, LabelQuery
from runscore_contracts.states import Permission
from runscore_domain.labels.pairs import ScoreLabelPair, ScoreLabelPairs
from runscore_domain.labels.samples import FEWEST_RANDOM
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records.labels import reads
from runscore_store.reports import agreement
from runscore_store.slicing.slice import Slice


class AgreementReport(NamedTuple):
    slice: Slice
    paired: ScoreLabelPairs
    figures: Agreement

    @property
    def failing_slices(self) -> tuple[Slice, Slice]:
        return agreement.failing_slices(self.slice, self.paired.score, self.paired.label)


class LabelledRun(NamedTuple):
    pair: ScoreLabelPair
    reasoning: str | None
    labels: list[Label]


async def resolve_scored_slice(backends: Backends, scope: Scope, within: SessionFilter) -> Slice:
    """A version that is named is held against the labels even where a later one has superseded it."""
    slice = await resolve_slice(backends, scope, within)
    return slice.with_filters(evaluated="any") if within.evaluator_version and not within.evaluated else slice


@needs(Permission.EVALUATIONS_READ)
async def load_score_label_pairs(backends: Backends, scope: Scope, query: AgreementQuery) -> ScoreLabelPairs:
    slice = await resolve_scored_slice(backends, scope, query)
    async with backends.database.snapshot(scope) as session:
        return await agreement.load_paired_labels(session, slice, query)


@needs(Permission.EVALUATIONS_READ)
async def measure_agreement(backends: Backends, scope: Scope, query: AgreementQuery) -> AgreementReport:
    """How well a score agrees with labels, and the rate that people would have given."""
    slice = await resolve_scored_slice(backends, scope, query)
    async with backends.database.snapshot(scope) as session:
        pairs = await agreement.load_paired_labels(session, slice, query)
        pairs = pairs._replace(failed=await agreement.count_failed(session, slice, pairs))
        scored = await agreement.count_scored(session, slice, pairs)
    # The first call imports NumPy and SciPy.
    return AgreementReport(slice, pairs, await asyncio.to_thread(pairs.measure_agreement, scored))


@needs(Permission.EVALUATIONS_READ)
async def agreement_by_score(
    backends: Backends, scope: Scope, scores: Sequence[str], within: SessionFilter
) -> dict[str, Agreement | None]:
    """A score that has never been checked has none. All of a slice's scores are read only to correct a rate."""
    slice = await resolve_scored_slice(backends, scope, within)
    found: dict[str, Agreement | None] = dict.fromkeys(filter(slice.evaluator_of, scores))
    async with backends.database.snapshot(scope) as session:
        for score in [score for score in found if await agreement.load_check(session, scope, score)]:
            pairs = await agreement.load_paired_labels(session, slice, AgreementQuery(score=score))
            can_be_corrected = len(pairs.drawn) >= FEWEST_RANDOM
            scored = await agreement.count_scored(session, slice, pairs) if can_be_corrected else {}
            found[score] = await asyncio.to_thread(pairs.measure_agreement, scored)
    return found


@needs(Permission.EVALUATIONS_READ, Permission.LABELS_READ)
async def load_labelled_runs(
    backends: Backends, scope: Scope, paired: ScoreLabelPairs, pairs: Sequence[ScoreLabelPair]
) -> list[LabelledRun]:
    """Returns each pair with what the evaluator and the people said of it."""
    async with backends.database.snapshot(scope) as session:
        reasons = await agreement.load_reasoning_by_session(session, scope, paired.score, pairs)
    said: defaultdict[str, list[Label]] = defaultdict(list)
    query = LabelQuery(session_id=[one.session_id for one in pairs], key=[paired.label], limit=LabelQuery.cap)
    for label in (await reads.load_label_page(backends.database, scope, query)).labels if pairs else ():
        said[label.session_id].append(label)
    return [LabelledRun(one, reasons.get(one.session_id), said[one.session_id]) for one in pairs]


@needs(Permission.EVALUATIONS_READ)
async def get_check(backends: Backends, scope: Scope, score: str) -> Check | None:
    async with backends.database.snapshot(scope) as session:
        return await agreement.load_check(session, scope, score)


@needs(Permission.DASHBOARDS_WRITE)
async def save_check(backends: Backends, scope: Scope, check: Check) -> Check:
    """Save which label and thresholds a score is held against, on dashboards and by default."""
    await agreement.store_check(backends.database, await resolve_slice(backends, scope), check)
    return check
