"""A review is a list of sessions to put one question to. It decides which of them each reviewer gets next."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from runscore_contracts.fields import Text
from runscore_contracts.labels import LabelKey
from runscore_domain.errors import BadBodyError
from runscore_domain.labels.definitions import (
    ANY_NUMBER,
    ONE_TO_FIVE,
    YES_OR_NO,
    ZERO_TO_ONE,
    LabelDefinition,
)

DEFINITIONS_BY_REVIEW_KIND = {"yes_no": YES_OR_NO, "scale": ONE_TO_FIVE}

_MOST_STEPS = 10
_TWICE_EVERY = 5
_HELD_FOR = timedelta(minutes=10)


class NewReview(BaseModel):
    key: LabelKey
    question: Annotated[Text, Field(max_length=1000)] = ""
    kind: Literal["yes_no", "scale"] = "yes_no"
    """A key that already has a definition keeps it."""
    score: Text | None = None
    draw: Literal["random", "disagreements", "lowest"] = "random"
    size: int = Field(default=50, ge=1, le=500)


class ReviewTurn(NamedTuple):
    place: int
    author: str
    state: str
    """The state is `held`, `answered` or `skipped`."""
    at: datetime


def definition_for_review(
    new: NewReview, stored: LabelDefinition | None, values: Sequence[bool | float | str]
) -> LabelDefinition:
    """A key keeps its definition. A scale with no ends gets the first usual one that its stored values fit."""
    if stored and stored.ends:
        return stored
    if stored and stored != ANY_NUMBER:
        raise BadBodyError(f"The label {new.key} is {stored.in_words}. Save the answers under another name.")
    for usual in (DEFINITIONS_BY_REVIEW_KIND[new.kind], YES_OR_NO, ZERO_TO_ONE, ONE_TO_FIVE):
        if all(map(usual.takes, values)):
            return usual
    raise BadBodyError(f"Say on the Measures page where the scale of label/{new.key} starts and ends.")


def answers_for(definition: LabelDefinition) -> dict[str, tuple[str, bool | float]]:
    """Returns each answer's word and value, by what the form sends for it. A long scale is asked in five steps."""
    if definition.takes_yes_and_no:
        return {"y": ("Yes", True), "n": ("No", False)}
    low, high = definition.ends or (1, 5)
    is_in_whole_steps = low % 1 == high % 1 == 0 and high - low <= _MOST_STEPS
    steps = int(high - low) if is_in_whole_steps else 4
    grades = [min(low + (high - low) * step / steps, high) for step in range(steps + 1)]
    return {f"{grade:g}": (f"{grade:g}", grade if grade % 1 else int(grade)) for grade in grades}


def next_place_to_review(
    places: Sequence[int], turns: Sequence[ReviewTurn], author: str, now: datetime
) -> int | None:
    """Each session goes to one reviewer, and every fifth to two. A session that another reviewer holds comes last."""
    own = {turn.place: turn for turn in turns if turn.author == author}
    if held := [turn for turn in own.values() if turn.state == "held" and turn.place in places]:
        return max(held, key=lambda turn: turn.at).place

    def needs_this_reviewer(place: int, *, counting_held: bool) -> bool:
        others = sum(
            turn.state == "answered" or (counting_held and turn.state == "held" and now - turn.at < _HELD_FOR)
            for turn in turns
            if turn.place == place
        )
        return place not in own and others < (2 if place % _TWICE_EVERY == 0 else 1)

    for counting_held in (True, False):
        for place in places:
            if needs_this_reviewer(place, counting_held=counting_held):
                return place
    return None
