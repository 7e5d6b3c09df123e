"""What travels on JetStream. A message only names work; Postgres says whether it is still to be done."""

from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from pydantic import BaseModel

from runscore_contracts.states import JobStatus


class Queue(StrEnum):
    """Polls and backfills have queues of their own, or they would hold new jobs up."""

    ENDED = "ended"
    JOB = "job"
    POLL = "poll"
    BACKFILL = "backfill"


JOB_QUEUES = (Queue.JOB, Queue.POLL, Queue.BACKFILL)


class Lane(NamedTuple):
    """One evaluator's share of the job queues, so that its backlog holds up no other's."""

    org_id: int
    evaluator: str


class SessionEnded(BaseModel):
    """Look at this session: it may have an end that is waiting for its jobs."""

    org_id: int
    session_id: str

    @property
    def queue(self) -> Queue:
        return Queue.ENDED


class JobDue(BaseModel):
    """Take this job's next step, if that is still `step`."""

    org_id: int
    evaluator: str
    session_id: str
    job_id: UUID
    step: JobStatus
    backfill: bool = False

    @property
    def lane(self) -> Lane:
        return Lane(self.org_id, self.evaluator)

    @property
    def job_and_step(self) -> tuple[UUID, JobStatus]:
        return self.job_id, self.step

    @property
    def queue(self) -> Queue:
        if self.backfill:
            return Queue.BACKFILL
        return Queue.POLL if self.step is JobStatus.POLLING else Queue.JOB
