"""Draws the sessions of a review, and keeps each reviewer's turns."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import and_, exists, func, literal
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.labels import NewLabel
from runscore_domain.errors import BadBodyError, NotFoundError
from runscore_domain.labels.reviews import NewReview, ReviewTurn, next_place_to_review
from runscore_store.database.connections import Connection, Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.records.labels import keys, writes
from runscore_store.slicing.resolving import resolve_score
from runscore_store.slicing.selecting import select_scored_sessions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.labels import DRAWN_AT, LabelRow, ReviewItemRow, ReviewRow
from runscore_store.tables.sessions import SessionRow

# Draws this close together are of the same runs, even while new ones keep coming.
_ONE_SITTING = timedelta(hours=1)

_ADD = f"""
INSERT INTO reviews (org_id, id, key, question, kind, score, draw, slice, evaluator_filters)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8::text::jsonb, ({writes.EVALUATOR_FILTERS}))
ON CONFLICT DO NOTHING RETURNING true
"""
_ITEMS = """
INSERT INTO review_items (review_id, place, org_id, session_id, turns)
SELECT $1, place - 1, $2, session_id, '{}' FROM unnest($3::text[]) WITH ORDINALITY AS drawn (session_id, place)
JOIN sessions USING (session_id) WHERE org_id = $2 ON CONFLICT DO NOTHING
"""
_SET_TURN = """
UPDATE review_items SET turns = turns || jsonb_build_object(
    $3::text, coalesce(turns -> $3::text, '{}')
        || jsonb_build_object('state', $4::text, 'at', runscore_now()) || $5::text::jsonb
) WHERE review_id = $1 AND place = $2
"""
_ITS_LABEL = "FROM labels l WHERE (session_id, org_id, key, author) = ($1, $2, $3, $4)"
_PUT_BACK = "INSERT INTO labels SELECT * FROM json_populate_record(NULL::labels, $1::text::json)"


class ReviewItem(NamedTuple):
    session_id: str
    turns: dict[str, Any]


class ReviewProgress(NamedTuple):
    review: ReviewRow
    items: dict[int, ReviewItem]

    @property
    def turns(self) -> list[ReviewTurn]:
        return [
            ReviewTurn(place, author, turn["state"], datetime.fromisoformat(turn["at"]))
            for place, item in self.items.items()
            for author, turn in item.turns.items()
        ]

    def count_places_in_state(self, state: str, author: str | None = None) -> int:
        return len(
            {turn.place for turn in self.turns if turn.state == state and author in (None, turn.author)}
        )

    def last_finished_turn(self, author: str) -> ReviewTurn | None:
        done = (turn for turn in self.turns if turn.author == author and turn.state != "held")
        return max(done, key=lambda turn: turn.at, default=None)


async def _is_of_the_same_draw(
    session: AsyncSession, slice: Slice, new: NewReview, drawn_from: dict[str, Any]
) -> Any:
    """Returns whether a label was drawn from the very same runs. To leave out any others would bend the new draw."""
    (newest,) = await fetch_row(session, select_sessions(slice, func.max(SessionRow.started_at)))
    same = [
        col(LabelRow.slice) == drawn_from,
        func.least(newest, func.runscore_now() - _ONE_SITTING) <= DRAWN_AT,
    ]
    if new.score and (evaluator := slice.evaluator_of(new.score)):
        then = func.coalesce(LabelRow.evaluator_filters[evaluator], literal({}, JSONB))  # type: ignore[index]
        same.append(then == literal(present_evaluator_filters(slice, evaluator), JSONB))
    return and_(*same)


def present_evaluator_filters(slice: Slice, name: str | None) -> dict[str, list[str]]:
    return next((one.filters for one in slice.catalogue.evaluators if one.name == name), {})


async def draw_session_ids_to_review(
    session: AsyncSession, slice: Slice, new: NewReview, drawn_from: dict[str, Any]
) -> list[str]:
    """Returns session ids at random, or the worst first. Sessions that were already reviewed are left out."""
    its_own = col(LabelRow.session_id) == SessionRow.session_id, col(LabelRow.org_id) == slice.scope.org_id
    had = col(LabelRow.source) == "reviewer"
    if new.draw == "random":
        had = await _is_of_the_same_draw(session, slice, new, drawn_from)
    is_new = ~exists().where(*its_own, col(LabelRow.key) == new.key, had).correlate(SessionRow)
    found = select_sessions(slice, SessionRow.session_id)
    if new.score:
        measure = await resolve_score(session, slice, new.score)
        found, score = select_scored_sessions(slice, measure)
        if new.draw == "random":
            found = found.where(
                coverage_conditions(present_evaluator_filters(slice, measure.evaluator), 1)[0]
            )
        else:
            found = found.order_by(score.value.desc() if measure.definition.lower_is_better else score.value)
    rows = await fetch_rows(session, found.where(is_new).order_by(func.random()).limit(new.size))
    return [row.session_id for row in rows]


async def create_review(
    database: Database,
    scope: Scope,
    review_id: UUID,
    new: NewReview,
    drawn_from: dict[str, Any],
    session_ids: Sequence[str],
) -> None:
    """Defines the review's key too. A second call with the same id changes nothing."""
    async with database.transaction() as connection:
        key = await keys.define_key_for_review(connection, scope, new)
        kind = "yes_no" if key.definition.takes_yes_and_no else "scale"
        fields = key.key, new.question, kind, new.score, new.draw, json.dumps(drawn_from)
        if await connection.fetchval(_ADD, scope.org_id, review_id, *fields):
            await connection.execute(_ITEMS, review_id, scope.org_id, session_ids)


async def load_latest_reviews(database: Database, scope: Scope, most: int) -> list[ReviewProgress]:
    ours = select(ReviewRow).where(ReviewRow.org_id == scope.org_id)
    async with database.snapshot(scope) as session:
        reviews = (await session.exec(ours.order_by(col(ReviewRow.created_at).desc()).limit(most))).all()
        its_items = select(ReviewItemRow).where(col(ReviewItemRow.review_id).in_([one.id for one in reviews]))
        items = (await session.exec(its_items)).all()
    by_review = {review.id: ReviewProgress(review, {}) for review in reviews}
    for item in items:
        by_review[item.review_id].items[item.place] = ReviewItem(item.session_id, item.turns)
    return list(by_review.values())


async def load_review(database: Database, scope: Scope, review_id: UUID) -> ReviewRow:
    wanted = select(ReviewRow).where(ReviewRow.id == review_id, ReviewRow.org_id == scope.org_id)
    if (review := await database.read_first(scope, wanted)) is None:
        raise NotFoundError("no review has that id")
    return review


async def _lock_review(connection: Connection, scope: Scope, review_id: UUID) -> ReviewProgress:
    lock = "SELECT * FROM reviews WHERE id = $1 AND org_id = $2 FOR NO KEY UPDATE"
    if (row := await connection.fetchrow(lock, review_id, scope.org_id)) is None:
        raise NotFoundError("no review has that id")
    listed = "SELECT place, session_id, turns::text FROM review_items WHERE review_id = $1 ORDER BY place"
    rows = await connection.fetch(listed, review_id)
    items = {place: ReviewItem(session_id, json.loads(turns)) for place, session_id, turns in rows}
    return ReviewProgress(ReviewRow(**dict(row) | {"slice": json.loads(row["slice"])}), items)


async def hold_next_review_place(
    database: Database, scope: Scope, review_id: UUID, author: str
) -> tuple[ReviewProgress, int | None]:
    async with database.transaction() as connection:
        progress = await _lock_review(connection, scope, review_id)
        now = await connection.fetchval("SELECT runscore_now()")
        if (place := next_place_to_review(list(progress.items), progress.turns, author, now)) is not None:
            await connection.execute(_SET_TURN, review_id, place, author, "held", "{}")
    return progress, place


async def record_review_answer(
    database: Database,
    scope: Scope,
    review_id: UUID,
    place: int,
    author: str,
    label_for: Callable[[ReviewRow, str], NewLabel | None],
) -> None:
    """An answer with no label is a skip. A finished turn stays as it is, so a form that is sent twice acts once."""
    async with database.transaction() as connection:
        review, items = await _lock_review(connection, scope, review_id)
        if place not in items or items[place].turns.get(author, {}).get("state", "held") != "held":
            return
        session_id, replaced = items[place].session_id, None
        if label := label_for(review, session_id):
            earlier = f"SELECT to_json(l)::text {_ITS_LABEL}"
            replaced = await connection.fetchval(earlier, session_id, scope.org_id, review.key, author)
            if refusals := (
                await writes.upsert_labels(connection, scope, {place: label}, review_id=review_id)
            ).refusals:
                raise BadBodyError(refusals[place])
        state, for_undo = "answered" if label else "skipped", {"replaced": replaced, "comment": None}
        await connection.execute(_SET_TURN, review_id, place, author, state, json.dumps(for_undo))


async def undo_review_answer(
    database: Database, scope: Scope, review_id: UUID, place: int, author: str
) -> None:
    """Puts back the label that the answer replaced, and makes that session the reviewer's next."""
    async with database.transaction() as connection:
        review, items = await _lock_review(connection, scope, review_id)
        if place not in items or (turn := items[place].turns.get(author)) is None:
            return
        kept = {}
        if turn["state"] == "answered":
            its_own = items[place].session_id, scope.org_id, review.key, author
            kept["comment"] = await connection.fetchval(f"DELETE {_ITS_LABEL} RETURNING comment", *its_own)
            if turn.get("replaced"):
                await connection.execute(_PUT_BACK, turn["replaced"])
        await connection.execute(_SET_TURN, review_id, place, author, "held", json.dumps(kept))
