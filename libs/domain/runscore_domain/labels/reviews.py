"""A review is a list of sessions to put one question to. It decides which of them each reviewer gets next."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from runscore_contracts.fields import Text
from runscore_contracts.labels import LabelKey

ANSWERS: dict[str, dict[str, tuple[str, bool | float]]] = {
    "yes_no": {"y": ("Yes", True), "n": ("No", False)},
    "scale": {str(grade): (str(grade), grade) for grade in range(1, 6)},
}
"""Each kind of question has its answers, by the keyboard key that gives each answer."""

_TWICE_EVERY = 5
_HELD_FOR = timedelta(minutes=10)


class NewReview(BaseModel):
    key: LabelKey
    question: Annotated[Text, Field(max_length=1000)] = ""
    kind: Literal["yes_no", "scale"] = "yes_no"
    score: Text | None = None
    draw: Literal["random", "disagreements", "lowest"] = "random"
    size: int = Field(default=50, ge=1, le=500)


class ReviewTurn(NamedTuple):
    place: int
    author: str
    state: str
    """The state is `held`, `answered` or `skipped`."""
    at: datetime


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
