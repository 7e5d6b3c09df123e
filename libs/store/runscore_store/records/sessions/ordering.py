"""The order of a list of sessions, and positions in it. Within a measure's value, the newest start is first."""

import base64
import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, false, literal, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import refuse_nul
from runscore_contracts.sessions import Session
from runscore_contracts.states import EvaluationState
from runscore_contracts.times import format_time, parse_time
from runscore_domain.errors import BadQueryError
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.paging import ListPart
from runscore_store.slicing.measure import Lookup
from runscore_store.slicing.operators import Condition, Conditions
from runscore_store.slicing.resolving import resolve_measures
from runscore_store.slicing.selecting import session_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import SessionRow

BY_START = col(SessionRow.started_at), col(SessionRow.session_id)

# How many of the index's entries each step takes in. After these, the rest of the slice is sorted.
_STEPS = (500, 3000, 20_000)


class Position(NamedTuple):
    started_at: datetime
    session_id: str
    rank: float | None = None
    """The measure, negated for highest first. It is infinite for a session that has none."""

    def as_cursor(self) -> str:
        rank = "" if self.rank is None else f"@{self.rank!r}"
        text = f"{format_time(self.started_at)}{rank} {self.session_id}"
        return base64.urlsafe_b64encode(text.encode()).decode()


class _Ranking(NamedTuple):
    """The measure that a list is sorted by."""

    lookup: Lookup
    sign: int
    has_none: Condition

    @property
    def rank(self) -> Any:
        return self.lookup.value * literal(self.sign, Double)

    def conditions_at(self, rank: float) -> Conditions:
        if math.isinf(rank):
            return [self.has_none if rank > 0 else false()]
        return [*self.lookup.join_conditions, self.lookup.value == self.sign * rank]

    def is_between(self, *ranks: float) -> Conditions:
        low, high = sorted(self.sign * rank for rank in ranks)
        return [self.lookup.value > low, self.lookup.value < high]

    async def rank_past(self, session: AsyncSession, start: float, end: float, entries: int | None) -> float:
        """Returns the rank that lies so many entries of the index from `start`, in any slice; or else `end`."""
        if self.lookup.in_index is None or entries is None:
            return end
        order = self.lookup.value if self.sign * end > 0 else self.lookup.value.desc()
        listed = select(self.lookup.value).where(*self.lookup.in_index, *self.is_between(start, end))
        value: float | None = await session.scalar(listed.order_by(order).offset(entries).limit(1))
        return end if value is None else self.sign * value


@dataclass(frozen=True)
class Order:
    session: AsyncSession
    slice: Slice
    ranking: _Ranking | None
    is_oldest_first: bool = False

    def read_cursor(self, cursor: str) -> Position:
        with suppress(ValueError):
            head, session_id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
            started_at, _, rank = head.partition("@")
            if bool(rank) == (self.ranking is not None):
                return Position(parse_time(started_at), refuse_nul(session_id), float(rank) if rank else None)
        raise BadQueryError("cursor: pass the `next_cursor` of a page")

    async def position_of(self, current: Session) -> Position:
        if self.ranking is None:
            return Position(current.started_at, current.session_id)
        its_row = col(SessionRow.org_id) == self.slice.scope.org_id, BY_START[1] == current.session_id
        its_rank = select(self.ranking.rank).where(*its_row, *self.ranking.lookup.join_conditions)
        rank = await self.session.scalar(its_rank)
        return Position(current.started_at, current.session_id, math.inf if rank is None else rank)

    async def positions_after(self, start: Position | None, most: int, *, backwards: bool) -> list[Position]:
        """Returns the next so many, down the list or up it.

        It goes through a measure's values in steps, each of which Postgres can start from the measure or from the
        slice. Left to walk the measure's index itself, it would read every old run that scored 0 to reach today's.
        """
        if (ranking := self.ranking) is None:
            part = ListPart(most, start and start[:2], backwards != self.is_oldest_first)
            return await self._fetch(session_conditions(self.slice, part), part)
        in_slice, end = session_conditions(self.slice), -math.inf if backwards else math.inf
        edge, steps = -end, iter(_STEPS)
        found: list[Position] = []

        async def add(conditions: Conditions, rank: Any, before: Any = None) -> None:
            if wanted := most - len(found):
                rest = ListPart(wanted, before, backwards)
                where = [*in_slice, *conditions, *rest.start_conditions(*BY_START)]
                found.extend(await self._fetch(where, rest, rank))

        if start and start.rank is not None:
            edge = start.rank
            await add(ranking.conditions_at(edge), edge, start[:2])
        while len(found) != most and edge != end:
            next_edge = await ranking.rank_past(self.session, edge, end, next(steps, None))
            await add([*ranking.lookup.join_conditions, *ranking.is_between(edge, next_edge)], ranking.rank)
            await add(ranking.conditions_at(next_edge), next_edge)
            edge = next_edge
        return found

    async def _fetch(self, where: Conditions, part: ListPart, rank: Any = None) -> list[Position]:
        """`rank` is what all these sessions have, or a column to order them by first."""
        ranks = [rank] if isinstance(rank, ColumnElement) else []
        keys = [*(one.desc() if part.is_backwards else one for one in ranks), *part.order_by_keys(*BY_START)]
        listed = select(*BY_START, *ranks).where(*where).order_by(*keys)
        rows = await fetch_rows(self.session, listed.limit(part.most))
        return [Position(row[0], row[1], row[2] if ranks else rank) for row in rows]


async def resolve_order(session: AsyncSession, slice: Slice, sort: str | None) -> Order:
    if sort is None or sort.removeprefix("-") == "started_at":
        return Order(session, slice, None, is_oldest_first=sort == "started_at")
    (measure,) = await resolve_measures(session, slice, [sort.removeprefix("-")], "sort")
    # With the slice's times on its results, Postgres would read all of those for each step.
    lookup, wanted = measure.lookup(slice.with_filters(ts_from=None, ts_to=None)), slice.filter
    has_none = ~lookup.has_a_value()
    awaits_one = wanted.evaluation_state and EvaluationState.EVALUATED not in wanted.evaluation_state
    if wanted.evaluated == "not_yet" and [one.name for one in slice.evaluators] == [measure.evaluator]:
        # No session of the slice has the score.
        lookup = Lookup(literal(None, Double), shortcut=[false()])
    elif measure.evaluator and (wanted.is_of_failures or awaits_one or wanted.evaluated == "not_yet"):
        # Few of these sessions have the score, so each is asked for it. A join could start from all the scores.
        its_value = select(lookup.value).where(*lookup.join_conditions).correlate(SessionRow)
        lookup = Lookup(its_value.limit(1).scalar_subquery())
    elif lookup.in_index is not None and (slice.counts_only_the_latest or not measure.evaluator):
        # No step is spent outside the slice's own range of the measure.
        ranges = (
            one for one in (*slice.wanted_score_ranges, *slice.wanted_run_ranges) if one.key == measure.name
        )
        in_range = [lookup.value.between(one.low, one.high) for one in ranges]
        lookup = lookup._replace(shortcut=in_range, in_index=[*lookup.in_index, *in_range])
    return Order(session, slice, _Ranking(lookup, -1 if sort.startswith("-") else 1, has_none))
