import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from runscore_contracts.labels import Agreement, Check, Label
from runscore_contracts.measures import is_of_a_run
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import AgreementQuery, LabelQuery
from runscore_contracts.states import Permission
from runscore_domain.labels.pairs import FEWEST_RANDOM, Pair, Paired, Scored
from runscore_domain.labels.slices import as_stored
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records import definitions
from runscore_store.records.labels import reads
from runscore_store.reports import pairing


class Trust(NamedTuple):
    """What a dashboard says of a score. With no agreement, it has never been checked."""

    score: str
    agreement: Agreement | None = None


class Case(NamedTuple):
    pair: Pair
    reasoning: str | None
    labels: list[Label]


@needs(Permission.EVALUATIONS_READ)
async def paired(backends: Backends, scope: Scope, query: AgreementQuery) -> Paired:
    defined = (await definitions.every(backends.database, scope)).get(query.score)
    scale = (
        (defined.low, defined.high)
        if defined and defined.low is not None and defined.high is not None
        else None
    )
    async with backends.database.snapshot(scope) as session:
        return await pairing.paired(session, scope, query, scale)


@needs(Permission.EVALUATIONS_READ)
async def of_pairs(backends: Backends, scope: Scope, within: SessionFilter, found: Paired) -> Agreement:
    async with backends.database.snapshot(scope) as session:
        scored = await pairing.scored(session, scope, within, found)
    # The first call imports NumPy and SciPy.
    return await asyncio.to_thread(found.agreement, scored)


@needs(Permission.EVALUATIONS_READ)
async def agreement(backends: Backends, scope: Scope, query: AgreementQuery) -> Agreement:
    return await of_pairs(backends, scope, query.sessions(), await paired(backends, scope, query))


@needs(Permission.EVALUATIONS_READ)
async def trust_in(
    backends: Backends, scope: Scope, scores: Sequence[str], within: SessionFilter
) -> dict[str, Trust]:
    """It reads all of a slice's scores only where there are enough labels to correct them."""
    found = {score: Trust(score) for score in scores if not is_of_a_run(score)}
    async with backends.database.snapshot(scope) as session:
        checked = [score for score in found if await pairing.check_of(session, scope, score)]
    for score in checked:
        its = await paired(backends, scope, AgreementQuery(**as_stored(within), score=score))
        if sum(bool(one.drawn) for one in its.pairs) >= FEWEST_RANDOM:
            found[score] = Trust(score, await of_pairs(backends, scope, within, its))
        else:
            found[score] = Trust(score, await asyncio.to_thread(its.agreement, Scored(0, 0, 0)))
    return found


@needs(Permission.EVALUATIONS_READ)
async def cases(backends: Backends, scope: Scope, of: Paired, pairs: Sequence[Pair]) -> list[Case]:
    """Who said what needs `labels:read`."""
    async with backends.database.snapshot(scope) as session:
        reasons = await pairing.reasons(session, scope, of.score, pairs)
    said: defaultdict[str, list[Label]] = defaultdict(list)
    if pairs and scope.allows(Permission.LABELS_READ):
        query = LabelQuery(session_id=[one.session_id for one in pairs], key=[of.label], limit=LabelQuery.cap)
        for label in (await reads.page(backends.database, scope, query)).labels:
            said[label.session_id].append(label)
    return [Case(one, reasons.get(one.session_id), said[one.session_id]) for one in pairs]


@needs(Permission.EVALUATIONS_READ)
async def check_of(backends: Backends, scope: Scope, score: str) -> Check | None:
    async with backends.database.snapshot(scope) as session:
        return await pairing.check_of(session, scope, score)


@needs(Permission.DASHBOARDS_WRITE)
async def save_check(backends: Backends, scope: Scope, check: Check) -> Check:
    await pairing.save_check(backends.database, scope, check)
    return check
