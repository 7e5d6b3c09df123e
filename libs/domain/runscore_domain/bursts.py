"""Finds the bursts of a repeated request. A user who retries ten times says little more than one who asks once."""

from collections.abc import Hashable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

ONE_SITTING = timedelta(hours=1)

GREETINGS = (
    *("hi", "hello", "hey", "hi there", "hello there", "hey there", "good morning", "good afternoon"),
    *("good evening", "help", "start", "/start", "hola", "hallo", "bonjour", "ciao", "oi", "ol\u00e1"),
    *("\u4f60\u597d", "\u3053\u3093\u306b\u3061\u306f", "\u043f\u0440\u0438\u0432\u0435\u0442"),
)
"""Many users begin with these words, so they mark a retry only where the user is known to be the same."""


class Request(NamedTuple):
    started_at: datetime
    question: Hashable
    """Equal values stand for the same question. A run with None is in no burst."""
    user_id: str | None


class _Burst(NamedTuple):
    first_place: int
    ends_at: datetime


def may_form_bursts(runs_of_question: int, runs_of_slice: int) -> bool:
    """A question that is over half of a slice is the agent's standing instruction, and no retry."""
    return 1 < runs_of_question <= runs_of_slice / 2


def first_places_of_bursts(requests: Iterable[Request]) -> list[int]:
    """Returns, for each request, the place of the first one of its burst. The requests must be given oldest first.

    A burst is the requests with one question, and no differing user, within an hour of the first of them.
    """
    places: list[int] = []
    by_user: dict[tuple[Hashable, str | None], _Burst] = {}
    latest: dict[Hashable, _Burst] = {}
    for place, (started_at, question, user_id) in enumerate(requests):
        if question is None:
            places.append(place)
            continue
        burst = by_user.get((question, user_id)) if user_id else latest.get(question)
        if user_id and (not burst or started_at > burst.ends_at):
            # A burst that has no user yet becomes this user's.
            burst = by_user.pop((question, None), None)
        if not burst or started_at > burst.ends_at:
            burst = latest[question] = _Burst(place, started_at + ONE_SITTING)
            by_user[question, user_id] = burst
        elif user_id:
            by_user[question, user_id] = burst
        places.append(burst.first_place)
    return places
