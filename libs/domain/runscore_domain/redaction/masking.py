"""Masks text, and JSON so that it stays JSON and what is not masked keeps its spelling."""

import difflib
import json
import re
from collections.abc import Callable, Container, Iterable
from functools import lru_cache
from typing import Any

import msgspec
import re2
from msgspec import Raw

from runscore_domain.errors import BadBodyError
from runscore_domain.redaction.kinds import KINDS, NAMES_A_SECRET

_OF_AN_EVENT = frozenset(
    """timestamp type session_id agent_id parent_id user_id task_id trace_id span_id tool_call_id model_call_id hook_id
    input_id pause_id environment release model tool_name duration_ms input_tokens output_tokens cached_input_tokens
    cache_write_tokens context_window cost_usd""".split()  # noqa: SIM905
)

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"(?P<name>{_STRING})\s*:\s*(?P<value>{_STRING})|{_STRING}|-?\d[\d.eE+-]*")

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_check_json = msgspec.json.Decoder(Raw).decode


def _own_pattern(pattern: str) -> Callable[[str], str]:
    """In RE2, which no pattern can make slow."""
    if re.fullmatch(r"[\w ,-]+", pattern):
        words = re.split("[ ,_-]+", pattern.lower())
        if meant := [kind for word in words for kind in difflib.get_close_matches(word, KINDS, cutoff=0.8)]:
            advice = f"did you mean {meant[0]}? To mask these very words, write ({pattern})"
            raise BadBodyError(f"redact: {pattern} is no kind of data; {advice}")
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


class Redactor:
    def __init__(self, rules: tuple[str, ...]) -> None:
        self._steps = [mask for kind, mask in KINDS.items() if kind in rules]
        self._steps += [_own_pattern(rule) for rule in rules if rule not in KINDS]
        self._masks_secrets = "secret" in rules

    def text(self, text: str) -> str:
        if _is_json(text):
            return self._json(text)
        for mask in self._steps:
            text = mask(text)
        return text

    def event(self, payload: str) -> str:
        return self.fields(payload, _OF_AN_EVENT)

    def fields(self, json_object: str, but: Container[str]) -> str:
        written = (
            (f"{json.dumps(name, ensure_ascii=False)}:{bytes(value).decode()}", name in but)
            for name, value in _decode_fields(json_object).items()
        )
        return "{" + ",".join(field if is_kept else self._json(field) for field, is_kept in written) + "}"

    def value(self, value: Any, name: str = "") -> Any:
        """Of what JSON has been read into."""
        match value:
            case str():
                return "[secret]" if value and self._is_a_secrets(name) else self.text(value)
            case int() if (masked := self.text(str(value))) != str(value):
                return masked
            case dict():
                return {self.text(key): self.value(one, key) for key, one in value.items()}
            case list():
                return [self.value(one, name) for one in value]
        return value

    def _is_a_secrets(self, name: str) -> bool:
        return self._masks_secrets and bool(NAMES_A_SECRET.search(name[-40:]))

    def _json(self, text: str) -> str:
        return _TOKEN.sub(self._token, text)

    def _token(self, found: re.Match[str]) -> str:
        if name := found["name"]:
            between = found.string[found.end("name") : found.start("value")]
            return self._string(name) + between + self._string(found["value"], name[1:-1])
        if (token := found[0]).startswith('"'):
            return self._string(token)
        # A card's number may be sent as a number.
        masked = self.text(token) if token.isdigit() else token
        return token if masked == token else json.dumps(masked)

    def _string(self, token: str, name: str = "") -> str:
        text = json.loads(token) if "\\" in token else token[1:-1]
        masked = self.value(text, name)
        return token if masked == text else json.dumps(masked, ensure_ascii=False)


def _is_json(text: str) -> bool:
    """A tool's arguments are often JSON within a string, with escapes of their own."""
    try:
        return text.lstrip().startswith(("{", "[")) and bool(_check_json(text))
    except (ValueError, RecursionError):
        return False


_redactor = lru_cache(maxsize=256)(Redactor)


def redactor_for(rules: Iterable[str]) -> Redactor | None:
    """Raises if a rule is neither a kind nor a pattern."""
    return _redactor(given) if (given := tuple(rules)) else None
