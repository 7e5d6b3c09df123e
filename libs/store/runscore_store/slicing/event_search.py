"""Searches the stored JSON text of events."""

from typing import Any

from sqlalchemy import ColumnElement, and_, case, exists, func, or_
from sqlmodel import col

from runscore_domain import phrases
from runscore_domain.repeats import GAP_PATTERN
from runscore_store.tables.events import EventRow, PartRow


def payload_has_any_phrase(terms: list[str]) -> ColumnElement[bool]:
    """Whether an event's payload does, with the parts that it shares."""

    def matches(text: Any) -> ColumnElement[bool]:
        return or_(*(and_(*map(text.regexp_match, phrases.phrase_regexes_for_json(term))) for term in terms))

    payload = col(EventRow.payload)
    in_its_parts = exists().where(
        col(PartRow.session_id) == EventRow.session_id,
        col(PartRow.org_id) == EventRow.org_id,
        col(PartRow.number).bool_op("<@")(EventRow.part_numbers),
        matches(col(PartRow.text)),
    )
    around_the_gaps = func.regexp_replace(payload, GAP_PATTERN, "\x01", "g")
    return case(
        (col(EventRow.whole_size).is_(None), matches(payload)),
        else_=or_(matches(around_the_gaps), in_its_parts),
    )
