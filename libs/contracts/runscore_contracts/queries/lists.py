"""The query strings of the lists of sessions, evaluations, jobs and changes."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from runscore_contracts.fields import Text, split_commas
from runscore_contracts.queries.base import Limit, Names, Paged, RowNumber
from runscore_contracts.queries.filters import EvaluationFilter, SessionFilter
from runscore_contracts.states import JobStatus


class EvaluationQuery(EvaluationFilter, Paged):
    cursor: RowNumber | None = None


class JobQuery(Paged):
    cap: ClassVar[int] = 500

    session_id: Names = []
    evaluator: Names = []
    status: Annotated[list[JobStatus], BeforeValidator(split_commas)] = []
    limit: Limit = 100
    cursor: RowNumber | None = None


def worst_first_sort(measure: str, *, lower_is_better: bool) -> str:
    """As a `sort`."""
    return f"-{measure}" if lower_is_better else measure


class SortedSessions(SessionFilter):
    sort: Text | None = Field(default=None, description="A measure, or `-` and a measure for highest first.")


class SessionQuery(SortedSessions, Paged):
    cursor: str | None = None


class AuditQuery(Paged):
    actor: Text | None = None
    action: Text | None = Field(default=None, description="Its start, as in `key` or `key.created`.")
    cursor: RowNumber | None = None
