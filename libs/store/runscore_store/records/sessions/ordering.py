"""The order of a list of sessions, and places in it. Within a measure's value, the newest start is first."""

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

import sqlalchemy
from sqlalchemy import ColumnElement
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import refuse_nul
from runscore_contracts.queries.lists import SortedSessions
from runscore_contracts.times import format_time, parse_time
from runscore_domain.errors import BadQueryError
from runscore_store import slicing
from runscore_store.database.paging import Part
from runscore_store.database.scope import Scope
from runscore_store.records.sessions.ranked import Ranked, ranked
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.sessions import SessionRow

BY_START = col(SessionRow.started_at), col(SessionRow.session_id)

# How many of the index's entries each step takes in. After these, the rest of the slice is sorted.
_STEPS = (500, 3000, 20_000)


class Place(NamedTuple):
    started_at: datetime
    session_id: str
    rank: float | None = None
    """The measure, negated for highest first. It is infinite for a session that has none."""

    def as_cursor(self) -> str:
        rank = "" if self.rank is None else f"@{self.rank!r}"
        return base64.urlsafe_b64encode(
            f"{format_time(self.started_at)}{rank} {self.session_id}".encode()
        ).decode()


@dataclass(frozen=True)
class Order:
    """Of one slice."""

    session: AsyncSession
    scope: Scope
    query: SortedSessions
    evaluators: Sequence[EvaluatorRow]
    measure: Ranked | None

    @classmethod
    async def of(
        cls, session: AsyncSession, scope: Scope, query: SortedSessions, evaluators: Sequence[EvaluatorRow]
    ) -> Self:
        is_by_start = query.sort in (None, "started_at", "-started_at")
        return cls(
            session,
            scope,
            query,
            evaluators,
            None if is_by_start else await ranked(session, scope, query, evaluators),
        )

    def read(self, cursor: str) -> Place:
        with suppress(ValueError):
            head, session_id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
            started_at, _, rank = head.partition("@")
            if bool(rank) == (self.measure is not None):
                return Place(parse_time(started_at), refuse_nul(session_id), float(rank) if rank else None)
        raise BadQueryError("cursor: pass the `next_cursor` of a page")

    async def place_of(self, started_at: datetime, session_id: str) -> Place:
        if self.measure is None:
            return Place(started_at, session_id)
        its_row = SessionRow.org_id == self.scope.org_id, SessionRow.session_id == session_id
        rank = await self.session.scalar(select(self.measure.rank).where(*its_row, *self.measure.has_one))
        return Place(started_at, session_id, math.inf if rank is None else rank)

    async def after(self, place: Place | None, most: int, *, backwards: bool = False) -> list[Place]:
        """The next so many, down the list or up it."""
        if self.measure is None:
            part = Part(most, place and place[:2], backwards != (self.query.sort == "started_at"))
            where = await slicing.sessions(self.session, self.scope, self.query, self.evaluators, part)
            return await self._places(where, part)
        return await self._by_measure(self.measure, place, Part(most, None, backwards))

    async def _by_measure(self, measure: Ranked, place: Place | None, part: Part) -> list[Place]:
        """Goes through the values in steps, each of which Postgres can start from the measure or from the slice.

        Left to walk the measure's index itself, it would read every old run that scored 0 to reach today's.
        """
        where = await slicing.sessions(self.session, self.scope, self.query, self.evaluators)
        end = -math.inf if part.is_backwards else math.inf
        edge = -end
        found: list[Place] = []

        async def add(conditions: slicing.Conditions, rank: Any, before: Any = None) -> None:
            if wanted := (part.most or 0) - len(found):
                rest = Part(wanted, before, part.is_backwards)
                found.extend(
                    await self._places([*where, *conditions, *rest.conditions(*BY_START)], rest, rank)
                )

        if place and place.rank is not None:
            edge = place.rank
            await add(measure.at(edge), edge, place[:2])
        steps = iter(_STEPS)
        while len(found) != part.most and edge != end:
            next_edge = await measure.rank_past(self.session, edge, end, next(steps, None))
            await add(measure.between(edge, next_edge), measure.rank)
            await add(measure.at(next_edge), next_edge)
            edge = next_edge
        return found

    async def _places(self, where: slicing.Conditions, part: Part, rank: Any = None) -> list[Place]:
        """`rank` is what they all have, or a column to order them by first."""
        ranks = [rank] if isinstance(rank, ColumnElement) else []
        keys = [*(one.desc() if part.is_backwards else one for one in ranks), *part.order(*BY_START)]
        listed = sqlalchemy.select(*BY_START, *ranks).where(*where).order_by(*keys).limit(part.most)
        rows = await (await self.session.connection()).execute(listed)
        return [Place(row[0], row[1], row[2] if ranks else rank) for row in rows]
