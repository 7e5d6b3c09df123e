"""Writes down what became of a batch of claimed jobs, in one transaction and fenced row by row."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.messages import Lane
from runscore_domain.next_step import HandBack, JobStep, Poll, Result, Retry, Withdraw
from runscore_domain.redaction.masking import Redactor
from runscore_store.database.connections import Database
from runscore_store.records.backfills import feeding
from runscore_store.records.evaluations import recording
from runscore_store.records.evaluators import recoveries
from runscore_store.records.jobs import leases
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.records.sessions.locking import lock_sessions


class TakenStep(NamedTuple):
    lease: Lease
    step: JobStep
    post_ms: int | None = None
    """How long the call took, if it was a POST."""


class WriteOutcome(Enum):
    RECORDED = auto()
    WITHDRAWN = auto()
    LOST = auto()
    """The lease has passed on or the session is gone, and nothing was stored."""
    BUSY = auto()
    """Another transaction has the session, and this one did not wait."""


def _masked_step(step: Retry | Poll, redactor: Redactor) -> Retry | Poll:
    return replace(step, cause=redactor.masked_text(step.cause)) if isinstance(step, Retry) else step


async def write_steps(
    database: Database, lane: Lane, taken: Sequence[TakenStep], *, wait: bool
) -> list[WriteOutcome | float]:
    """Returns for each step what became of it, or for a job that goes on, the seconds until it is due again."""
    session_ids = [one.lease.head.session_id for one in taken]
    async with database.transaction() as connection:
        locked = await lock_sessions(connection, lane.org_id, session_ids, wait=wait)
        ours = [one for one in taken if one.lease.head.session_id in locked]
        going_on = [(lease, step) for lease, step, _ in ours if isinstance(step, Retry | Poll)]
        unused = [lease for lease, step, _ in ours if isinstance(step, HandBack)]
        results = [(lease, step, post_ms) for lease, step, post_ms in ours if isinstance(step, Result)]
        has_words = results or any(isinstance(step, Retry) for _, step in going_on)
        if has_words and (redactor := (await load_ingest_policy(connection, lane.org_id)).redactor):
            going_on = [(lease, _masked_step(step, redactor)) for lease, step in going_on]
            results = [(lease, redactor.masked_result(result), post_ms) for lease, result, post_ms in results]
        written: dict[UUID, WriteOutcome | float] = {}
        written.update(await leases.reschedule_jobs(connection, going_on))
        written.update(await leases.hand_back_jobs(connection, unused))
        probes = [lease for lease, step, _ in ours if isinstance(step, Withdraw)]
        written.update(dict.fromkeys(await leases.withdraw_jobs(connection, probes), WriteOutcome.WITHDRAWN))
        ended = await recording.record_results(connection, lane, results)
        written.update(dict.fromkeys(ended, WriteOutcome.RECORDED))
        recorded = [(lease, result) for lease, result, _ in results if lease.job_id in written]
        recoverable = await recoveries.add_recoverable_failures(connection, lane, recorded)
        await feeding.add_results_to_progress(connection, lane, recorded, recoverable)

    def outcome(lease: Lease) -> WriteOutcome | float:
        is_busy = not wait and lease.head.session_id not in locked
        return WriteOutcome.BUSY if is_busy else written.get(lease.job_id, WriteOutcome.LOST)

    return [outcome(one.lease) for one in taken]
