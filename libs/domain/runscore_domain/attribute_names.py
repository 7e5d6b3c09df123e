"""Makes samples of attributes' names that are small enough to store and to show."""

import re
from collections.abc import Iterable
from functools import lru_cache

from runscore_contracts.jsontext import without_nul

MOST_SAMPLED_NAMES = 20
_LONGEST_NAME = 100

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MODEL_CALL_WORDS = {"ai", "genai", "llm", "prompt", "prompts", "completion", "completions", "tokens"}
_NUMBER_OR_ID = re.compile(r"(?<![^.])(?:\d+|[0-9a-fA-F-]{16,})(?![^.])")


def shown_name(name: str) -> str:
    return without_nul(name)[:_LONGEST_NAME]


def is_model_call_name(name: str) -> bool:
    """Returns whether the name suggests a call to a model, as no name of an HTTP or a database span does."""
    return _has_model_call_word(name[:_LONGEST_NAME])


@lru_cache(maxsize=4096)
def _has_model_call_word(name: str) -> bool:
    is_header = ".header." in name
    return not is_header and not _MODEL_CALL_WORDS.isdisjoint(map(str.lower, _WORD.findall(name)))


def sample_attribute_names(names: Iterable[str]) -> list[str]:
    """Names that suggest a model call come first. An index or an id within a name becomes `*`."""
    distinct = {shown_name(_NUMBER_OR_ID.sub("*", name)) for name in names}
    return sorted(distinct, key=lambda name: (not is_model_call_name(name), name))[:MOST_SAMPLED_NAMES]
