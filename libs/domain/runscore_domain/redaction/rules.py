"""Reads an organisation's list of what to redact, whose entries are kinds and patterns of its own."""

import difflib
import re
from collections.abc import Callable, Iterable

import re2

from runscore_domain.errors import BadBodyError
from runscore_domain.redaction.kinds import KINDS

# A comma that is escaped, or within brackets, belongs to a pattern.
_LIST_ITEM = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\])*\]|\{[\d,]*\}|\([^()]*\)|[^,])+")
_TWO_KINDS = re.compile(r"\b(?:{0})[\s;|+/]+(?:{0})\b".format("|".join(KINDS)), re.IGNORECASE)


def _kinds_meant_by(rule: str) -> list[str]:
    words = re.split("[ ,_-]+", rule.lower()) if re.fullmatch(r"[\w ,-]+", rule) else []
    return [kind for word in words for kind in difflib.get_close_matches(word, KINDS, cutoff=0.8)]


def split_rules(entries: Iterable[str]) -> list[str]:
    """Returns each rule once. An entry that names a kind between its commas is a list, and no single pattern."""
    rules: list[str] = []
    for entry in entries:
        items = [item.strip() for item in _LIST_ITEM.findall(entry) if item.strip()]
        rules += items if any(map(_kinds_meant_by, items)) else [entry]
    return list(dict.fromkeys(rules))


def check_rules(rules: Iterable[str]) -> None:
    """Raises for a rule that is neither a kind nor a pattern, or that would not mask what its author meant."""
    for rule in rules:
        if rule in KINDS:
            continue
        as_words = f"To mask these very words, write ({rule})"
        if not rule.startswith("(") and _TWO_KINDS.search(rule):
            raise BadBodyError(f"redact: put commas between the kinds in {rule}. {as_words}")
        if meant := _kinds_meant_by(rule):
            raise BadBodyError(f"redact: {rule} is no kind of data; did you mean {meant[0]}? {as_words}")
        compile_pattern_masker(rule)


def compile_pattern_masker(pattern: str) -> Callable[[str], str]:
    """The pattern is compiled with RE2, which no pattern can make slow."""
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise BadBodyError(f"redact: {pattern} is not a pattern in RE2's syntax ({reason})") from None
    if compiled.search(""):
        raise BadBodyError(f"redact: the pattern {pattern!r} matches empty text, and so everywhere")
    return lambda text: str(compiled.sub("[redacted]", text.encode(errors="replace").decode()))
