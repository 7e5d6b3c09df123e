"""Finds the runs that repeat a request, so that a verdict counts each burst of them once."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, BigInteger, Integer, Text, and_, any_, case, func, literal, or_, select, union
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.bursts import GREETINGS, Request, first_places_of_bursts, may_form_bursts
from runscore_domain.redaction.kinds import ANY_MASK
from runscore_store.database.fetching import fetch_rows
from runscore_store.slicing.selecting import select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import SessionRow

_GOALS_DIGEST = func.coalesce(SessionRow.goal_digest, func.hashtextextended(SessionRow.goal, 0))
# The cheap test of each pair comes first, because every run in view is looked at.
_IS_SHARED_BY_STRANGERS = or_(
    and_(
        func.octet_length(SessionRow.goal) <= 20,
        func.lower(func.rtrim(SessionRow.goal, " !.?,")).in_(GREETINGS),
    ),
    and_(func.strpos(SessionRow.goal, "[") > 0, col(SessionRow.goal).regexp_match(ANY_MASK)),
)
QUESTION = case(
    (col(SessionRow.task_id).is_not(None), None),
    (_IS_SHARED_BY_STRANGERS, func.hashtextextended(SessionRow.user_id, _GOALS_DIGEST)),
    else_=_GOALS_DIGEST,
).label("question")
"""This stands for the question of a run with no task. It is a hash, so a reader who may not see the words gets none."""


class Bursts(NamedTuple):
    """Holds one side's bursts of two runs or more."""

    numbers: dict[str, int]
    """Each of their sessions has its burst's number here."""
    repeats: list[str]
    """These are the sessions that are not the first of their burst."""

    def as_table(self) -> Any:
        """Returns a table with the columns `session_id` and `burst`."""
        columns = (
            literal(list(self.numbers), ARRAY(Text)),
            literal(list(self.numbers.values()), ARRAY(Integer)),
        )
        return func.unnest(*columns).table_valued("session_id", "burst").render_derived()


async def load_bursts(
    session: AsyncSession, sides: Sequence[Slice], *, share_runs: bool = False
) -> list[Bursts]:
    """Returns each side's bursts. A burst has the same number on both sides only if the sides `share_runs`."""
    parts = [
        _select_requests(runs, 0 if share_runs else place)
        for place, side in enumerate(sides)
        for runs in _slices_of_runs(side)
    ]
    rows: Sequence[Any] = []
    if questions := await _load_repeated_questions(session, parts):
        is_repeated = any_(literal(questions, ARRAY(BigInteger))) == QUESTION
        requests = union(*(part.where(is_repeated) for part in parts))
        rows = await fetch_rows(session, requests.order_by("started_at", "session_id"))
    found = await asyncio.to_thread(_group_into_bursts, rows, len(sides))
    return [found[0]] * len(sides) if share_runs else found


async def _load_repeated_questions(session: AsyncSession, parts: list[Any]) -> list[int]:
    """The questions are counted here, because nearly all differ and Postgres would group them on disk."""
    each = [await session.scalar(select(func.array_agg(part.subquery().c.question))) or [] for part in parts]
    counts, runs = list(map(Counter, each)), sum(map(len, each))
    repeated = {question for asked in counts for question, times in asked.items() if times > 1 and question}
    return [question for question in repeated if may_form_bursts(sum(one[question] for one in counts), runs)]


def _slices_of_runs(side: Slice) -> list[Slice]:
    """A side that is timed by its results has scores of runs whose own times lie outside it."""
    is_timed_by_results = side.filter.evaluated_from or side.filter.evaluated_to
    return [side.including_unscored(), *([side] if is_timed_by_results else [])]


def _select_requests(runs: Slice, side: int) -> Any:
    columns = SessionRow.session_id, SessionRow.started_at, QUESTION, SessionRow.user_id
    return select_sessions(runs, literal(side).label("side"), *columns)


def _group_into_bursts(rows: Sequence[Any], sides: int) -> list[Bursts]:
    firsts = first_places_of_bursts(
        Request(at, (side, question), user) for side, _, at, question, user in rows
    )
    sizes, found = Counter(firsts), [Bursts({}, []) for _ in range(sides)]
    for place, ((side, session_id, *_), first) in enumerate(zip(rows, firsts, strict=True)):
        if sizes[first] > 1:
            found[side].numbers[session_id] = first
        if place != first:
            found[side].repeats.append(session_id)
    return found
