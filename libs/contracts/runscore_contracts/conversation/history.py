"""Finds what is new in a model request, because agents send the whole conversation again with each one."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Message = TypeVar("Message")

MODELS_ROLES = ("assistant", "model", "ai")


def new_messages(
    previous: Sequence[Message],
    current: Sequence[Message],
    is_models: Callable[[Message], bool],
    *,
    was_answered: bool,
    key: Callable[[Message], Hashable],
) -> list[Message]:
    """Returns the messages of `current` that are not carried over from `previous`, even if that was trimmed or edited.

    A message is carried over if it keeps its order, and comes before the model's first new turn. So a user's second
    "yes" is new, and so is the last message of a request that says again what has been answered.
    """
    if current[: len(previous)] == previous:
        new = list(current[len(previous) :])
    else:
        new = _new_in_edited_history(previous, current, is_models, key)
    return list(current[-1:]) if was_answered and not new else new


def _new_in_edited_history(
    previous: Sequence[Message],
    current: Sequence[Message],
    is_models: Callable[[Message], bool],
    key: Callable[[Message], Hashable],
) -> list[Message]:
    places: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, message in enumerate(previous):
        places[key(message)].append(place)
    new: list[Message] = []
    next_place = 0
    for index, message in enumerate(current):
        its_places = places.get(key(message), [])
        found = bisect_left(its_places, next_place)
        if found < len(its_places):
            next_place = its_places[found] + 1
        elif is_models(message):
            return [*new, *current[index:]]
        else:
            new.append(message)
    return new
