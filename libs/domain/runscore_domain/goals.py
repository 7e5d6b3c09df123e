"""Finds a session's goal, which is the user's first words in it."""

import hashlib
from datetime import datetime

from runscore_contracts.conversation.messages import normalised_message
from runscore_contracts.jsontext import parse_json, without_nul
from runscore_contracts.summaries import spoken_text
from runscore_domain import repeats

_LONGEST = 200
_SPEAKS_IN = {"agent_start": "goal", "human_input": "response", "model_request": "messages"}
_PLACES = {event_type: place for place, event_type in enumerate(_SPEAKS_IN)}

Rank = tuple[datetime, int]


def goal_rank(event_type: str, at: datetime) -> Rank | None:
    """The goal is looked for in the lowest rank first. An event that never has the user's words has no rank."""
    return (at, _PLACES[event_type]) if event_type in _PLACES else None


def user_words_in_event(event_type: str, payload: str) -> str | None:
    said = bytes(repeats.decode_fields(payload).get(_SPEAKS_IN[event_type], b"null"))
    if event_type == "model_request" and said.startswith(b"["):
        # The messages are decoded one at a time, because a long run's request may be very large.
        messages = (normalised_message(parse_json(str(item, "utf-8"))) for item in repeats.decode_items(said))
        texts = (one.get("content") for one in messages if one["role"].lower() == "user")
        words = next((text for text in texts if text and text.strip()), None)
    else:
        words = _text_in_value(parse_json(said.decode()))
    return without_nul(words.strip()) if words and words.strip() else None


def goal_and_digest(words: str) -> tuple[str, int | None]:
    """Only the start of long words is kept. Their digest then tells apart two questions that share a template."""
    if len(words) <= _LONGEST:
        return words, None
    digest = hashlib.blake2b(words.encode(errors="replace"), digest_size=8).digest()
    return words[:_LONGEST], int.from_bytes(digest, signed=True)


def _text_in_value(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return normalised_message(value).get("content") or spoken_text(value)
