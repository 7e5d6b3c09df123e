"""The query strings of the lists of events."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from runscore_contracts.fields import Time, split_commas
from runscore_contracts.queries.base import Names, Paged, Query, RowNumber, Terms


class EventFilter(Query):
    session_id: Names = []
    agent_id: Names = []
    event_type: Names = []
    environment: Names = []
    error_type: Names = []
    errored: bool = Field(default=False, description="True keeps only errors.")
    search: Terms = Field(default=[], description="Literal text in any letter case; any term may match.")
    search_exclude: Annotated[Terms, BeforeValidator(split_commas)] = []
    ts_from: Time | None = None
    ts_to: Time | None = Field(default=None, description="Exclusive.")


class EventQuery(EventFilter, Paged):
    cap: ClassVar[int] = 1000

    order: str = Field(default="desc", description="`asc`; anything else is `desc`.")
    cursor: RowNumber | None = None


class FeedQuery(EventFilter, Paged):
    cap: ClassVar[int] = 1000

    cursor: RowNumber | None = Field(default=None, description="Without it, the feed starts from now.")
