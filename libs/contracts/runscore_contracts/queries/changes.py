"""The requests that score or delete the sessions that they pick."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from runscore_contracts.fields import Text, Time
from runscore_contracts.queries.base import Names, Query
from runscore_contracts.queries.filters import SessionFilter


class BackfillRequest(SessionFilter):
    changes_data: ClassVar[bool] = True

    dry_run: bool = Field(default=False, description="Only count the sessions.")


class ReEvaluation(Query):
    changes_data: ClassVar[bool] = True

    evaluator: Names = Field(default=[], description="Without it, each that would score the session unasked.")


class PruneQuery(Query):
    changes_data: ClassVar[bool] = True

    before: Time | None = Field(
        default=None, description="Sessions whose last event is dated before this, and that await no score."
    )
    user_id: Text | None = Field(
        default=None, description="This user's sessions, even those that await a score."
    )
    reviewed: bool = Field(
        default=False, description="With `before`, also those that a reviewer has labelled."
    )
    dry_run: bool = False

    @model_validator(mode="after")
    def _is_narrowed(self) -> Self:
        if not (self.before or self.user_id):
            raise ValueError("give before, user_id or both")
        return self
