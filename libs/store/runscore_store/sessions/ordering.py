"""The order of a list of sessions, and places in it. Within a measure's value, the newest start is first."""

import base64
import math
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, Self

from sqlalchemy import Double, and_, func, literal, or_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import refuse_nul
from runscore_contracts.times import format_time, parse_time
from runscore_domain import measures
from runscore_domain.errors import BadQueryError
from runscore_store import slicing
from runscore_store.evaluations.tables import EvaluationRow, ScoreRow
from runscore_store.facets.names import of_results
from runscore_store.measures.values import check_measures, of_a_run
from runscore_store.scope import Scope
from runscore_store.sessions.states import WHOLE, Condition, Part
from runscore_store.sessions.tables import SessionRow

BY_START = col(SessionRow.started_at), col(SessionRow.session_id)


class Place(NamedTuple):
    started_at: datetime
    session_id: str
    rank: float | None = None

    def as_cursor(self) -> str:
        rank = "" if self.rank is None else f"@{self.rank!r}"
        return base64.urlsafe_b64encode(
            f"{format_time(self.started_at)}{rank} {self.session_id}".encode()
        ).decode()


class Order(NamedTuple):
    rank: Any = None
    """The measure, negated for highest first. It is infinite for a session that has none."""

    @classmethod
    async def of(cls, session: AsyncSession, scope: Scope, sort: str | None) -> Self:
        if sort is None:
            return cls()
        name = sort.removeprefix("-")
        value = await cls._value_of(session, scope, name)
        return cls(func.coalesce(value if name == sort else -value, literal(math.inf, Double)))

    @staticmethod
    async def _value_of(session: AsyncSession, scope: Scope, name: str) -> Any:
        if name == "started_at":
            return func.date_part("epoch", SessionRow.started_at, type_=Double)
        await check_measures(session, scope, [name], "sort")
        if await slicing.of_runs(session, scope, [name]):
            return of_a_run(name)
        evaluator = measures.evaluator_of(name, (await of_results(session, scope)).defaults_keys)
        its_value = select(func.min(ScoreRow.value)).where(
            EvaluationRow.session_id == SessionRow.session_id,
            EvaluationRow.org_id == scope.org_id,
            EvaluationRow.evaluator == evaluator,
            col(EvaluationRow.is_latest),
            ScoreRow.evaluation == EvaluationRow.position,
            ScoreRow.key == name,
        )
        return its_value.correlate(SessionRow).scalar_subquery()

    def read(self, cursor: str) -> Place:
        with suppress(ValueError):
            head, session_id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
            started_at, _, rank = head.partition("@")
            if bool(rank) == (self.rank is not None):
                return Place(parse_time(started_at), refuse_nul(session_id), float(rank) if rank else None)
        raise BadQueryError("cursor: pass the `next_cursor` of a page")

    async def place_of(
        self, session: AsyncSession, scope: Scope, started_at: datetime, session_id: str
    ) -> Place:
        if self.rank is None:
            return Place(started_at, session_id)
        its_row = SessionRow.org_id == scope.org_id, SessionRow.session_id == session_id
        rank = (await session.exec(select(self.rank).select_from(SessionRow).where(*its_row))).first()
        return Place(started_at, session_id, math.inf if rank is None else rank)

    def after(
        self, place: Place | None, most: int, *, backwards: bool = False
    ) -> tuple[Part, list[Condition], list[Any]]:
        """The part that slicing may narrow to, the further conditions, and what to order by."""
        part = Part(most, place and (place.started_at, place.session_id), backwards)
        if self.rank is None:
            return part, [], part.order(*BY_START)
        keys = [self.rank.desc() if backwards else self.rank, *part.order(*BY_START)]
        if place is None:
            return WHOLE, [], keys
        is_past = self.rank < place.rank if backwards else self.rank > place.rank
        return WHOLE, [or_(is_past, and_(self.rank == place.rank, *part.conditions(*BY_START)))], keys
