"""Turns search terms into a pattern for the stored JSON text.

A payload is stored as sent, where `é` may stand as itself or as `\\u00e9`. Listing each character's cases and
escapes finds all of them, needs no second copy of the payloads, and does not lean on the database's locale.
"""

import json
import re

from sqlalchemy import ColumnElement, case, exists, func, or_
from sqlmodel import col

from runscore_domain.repeats import GAP_PATTERN
from runscore_store.events.tables import EventRow, PartRow

# Letters with two lower-case forms, which changing the case of one of them does not reach.
_OTHER_CASES = {"σ": "ς", "i": "İ", "ß": "ẞ"}  # noqa: RUF001


def holds_any(terms: list[str]) -> ColumnElement[bool]:
    """Whether an event's payload does, with the parts that it shares."""
    wanted, payload = _pattern(terms), col(EventRow.payload)
    in_its_parts = exists().where(
        col(PartRow.session_id) == EventRow.session_id,
        col(PartRow.org_id) == EventRow.org_id,
        col(PartRow.number).bool_op("<@")(EventRow.part_numbers),
        col(PartRow.text).regexp_match(wanted),
    )
    around_the_gaps = func.regexp_replace(payload, GAP_PATTERN, "\x01", "g")
    return case(
        (col(EventRow.whole_size).is_(None), payload.regexp_match(wanted)),
        else_=or_(around_the_gaps.regexp_match(wanted), in_its_parts),
    )


def _pattern(terms: list[str]) -> str:
    """A Postgres regular expression that matches a payload holding any of the terms."""
    return "|".join("".join(map(_spellings, term)) for term in terms)


def _spellings(character: str) -> str:
    related = {character, character.lower(), character.upper(), character.upper().lower()}
    related |= {_OTHER_CASES.get(case, case) for case in related}
    cases = sorted(case for case in related if len(case) == 1)
    spellings = [re.escape(case) for case in cases if case >= " "]
    if not (character.isascii() and character.isalnum()):
        spellings += map(_as_escape, cases)
        if character in '"\\/\b\f\n\r\t':
            spellings.append(re.escape("\\" + json.dumps(character)[-2]))
    return f"(?:{'|'.join(spellings)})"


def _as_escape(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(r"\\u" + "".join(f"[{digit}{digit.upper()}]" for digit in unit) for unit in units)
