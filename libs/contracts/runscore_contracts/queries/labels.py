"""The query strings of the routes for labels."""

from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from runscore_contracts.fields import Text, split_commas
from runscore_contracts.labels import LabelKey, LabelSource
from runscore_contracts.queries.base import DryRun, Names, Paged, Query, RowNumber
from runscore_contracts.queries.filters import SessionFilter

Sources = Annotated[list[LabelSource], BeforeValidator(split_commas)]
Threshold = Annotated[float, Field(allow_inf_nan=False)]


class LabelFilter(Query):
    session_id: Names = Field(default=[])
    key: Names = Field(default=[])
    author: Names = Field(default=[])
    source: Sources = Field(default=[])
    random: bool | None = None


class LabelQuery(LabelFilter, Paged):
    cap: ClassVar[int] = 1000

    cursor: RowNumber | None = None


class LabelDeletion(LabelFilter):
    changes_data: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_narrowed(self) -> Self:
        if not (self.session_id or self.key or self.author):
            raise ValueError("give session_id, key or author")
        return self


class LabelOptions(DryRun):
    check_replaced: bool = Field(default=False, description="Also say which stored labels were replaced.")
    check_sessions: bool = Field(default=False, description="Also list the sessions that are not stored yet.")


class AgreementQuery(SessionFilter):
    score: Text
    label: LabelKey | None = Field(
        default=None, description="By default, the one saved for the score, or its own key."
    )
    threshold: Threshold | None = Field(default=None, description="A score at or above it is a pass.")
    label_threshold: Threshold | None = None
    source: Sources = Field(default=[])
    random: bool = Field(
        default=False, description="True leaves out the labels that were not drawn at random."
    )
