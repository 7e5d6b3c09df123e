"""What travels on JetStream. A message only names work; Postgres says whether it is still to be done."""

import hashlib
from enum import StrEnum
from uuid import UUID

from pydantic import BaseModel

from runscore_contracts.states import JobStatus


class Queue(StrEnum):
    """Polls and backfills have queues of their own, or they would hold new jobs up."""

    ENDED = "ended"
    JOB = "job"
    POLL = "poll"
    BACKFILL = "backfill"


class Message(BaseModel):
    session_id: str

    @property
    def queue(self) -> Queue:
        return Queue.ENDED

    @property
    def subject_token(self) -> str:
        """An id may hold dots, spaces and wildcards, which a subject may not."""
        return hashlib.blake2b(self.session_id.encode(), digest_size=8).hexdigest()


class SessionEnded(Message):
    """Look at this session: an end may be waiting for its job."""


class JobDue(Message):
    """Take this job's next step, if that is still `step`."""

    job_id: UUID
    step: JobStatus
    backfill: bool = False

    @property
    def queue(self) -> Queue:
        return (
            Queue.BACKFILL if self.backfill else Queue.POLL if self.step is JobStatus.POLLING else Queue.JOB
        )
