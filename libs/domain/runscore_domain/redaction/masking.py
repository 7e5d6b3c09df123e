"""Masks text, and JSON so that it stays JSON and what is not masked keeps its spelling."""

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Container, Iterable
from functools import lru_cache, partial
from typing import Any

import msgspec
import re2
from msgspec import Raw

from runscore_domain.errors import BadBodyError
from runscore_domain.redaction import secrets
from runscore_domain.redaction.kinds import KINDS
from runscore_domain.redaction.secrets import STRING
from runscore_domain.repeats import decode_fields, decode_items

_NEVER_MASKED_FIELDS = frozenset(
    """timestamp type session_id agent_id parent_id user_id task_id trace_id span_id tool_call_id model_call_id hook_id
    input_id pause_id environment release model tool_name duration_ms input_tokens output_tokens cached_input_tokens
    cache_write_tokens context_window cost_usd""".split()  # noqa: SIM905
)

_REPEATED = ("messages", "tools")
_MOST_REMEMBERED = 20_000

_TOKEN = re.compile(
    rf"(?P<name>{STRING})(?P<colon>\s*:\s*)(?P<value>{STRING}|\d++(?![.eE]))?|{STRING}|-?\d[\d.eE+-]*"
)

_check_json = msgspec.json.Decoder(Raw).decode


def _compile_custom_masker(pattern: str) -> Callable[[str], str]:
    """The pattern is compiled with RE2, which no pattern can make slow."""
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
        self._steps = [kind.mask for name, kind in KINDS.items() if name in rules]
        self._named = {name: kind.named for name, kind in KINDS.items() if name in rules and kind.named}
        self._kind_of_field = lru_cache(maxsize=4096)(self._kind_for_field_name)
        self._steps += [_compile_custom_masker(rule) for rule in rules if rule not in KINDS]
        self._masks_secrets = "secret" in rules
        self._clean: set[bytes] = set()

    def masked_text(self, text: str) -> str:
        if _is_json(text):
            return self._masked_list_of_objects(text) or self._masked_json(text)
        for mask in self._steps:
            text = mask(text)
        return text

    def masked_event(self, payload: str) -> str:
        return self.masked_json_object(payload, _NEVER_MASKED_FIELDS)

    def masked_json_object(self, json_object: str, but: Container[str]) -> str:
        written = []
        for name, raw in decode_fields(json_object).items():
            key, value = json.dumps(name, ensure_ascii=False), bytes(raw).decode()
            if name in but:
                written.append(f"{key}:{value}")
            elif name in _REPEATED and (masked := self._masked_list_of_objects(value)):
                written.append(f"{key}:{masked}")
            else:
                written.append(self._masked_json_cached(f"{key}:{value}"))
        return "{" + ",".join(written) + "}"

    def _masked_list_of_objects(self, text: str) -> str | None:
        """Masks a list of objects, such as a request's messages, item by item. Returns None for any other JSON."""
        items = [bytes(item).decode() for item in decode_items(text)] if text.startswith("[") else []
        if not (items and all(item.startswith("{") for item in items)):
            return None
        pieces: list[str] = []
        end = 0
        for item in items:
            start = text.index(item, end)
            pieces += text[end:start], self._masked_json_cached(item)
            end = start + len(item)
        return "".join([*pieces, text[end:]])

    def _masked_json_cached(self, text: str) -> str:
        """Text that had nothing to mask is not searched again. Only the hash of that text is kept."""
        digest = hashlib.sha256(text.encode()).digest()
        if digest in self._clean:
            return text
        if (masked := self._masked_json(text)) == text:
            if len(self._clean) >= _MOST_REMEMBERED:
                self._clean.clear()
            self._clean.add(digest)
        return masked

    def masked_value(self, value: Any, name: str = "") -> Any:
        """Returns a masked copy of a value that was decoded from JSON."""
        match value:
            case bool():
                return value
            case str() | int():
                text, kind = str(value), self._kind_of_field(name[-40:])
                masked = f"[{kind}]" if kind and _may_be_of_kind(kind, text) else self.masked_text(text)
                return value if masked == text else masked
            case dict():
                names: dict[str, str] = {}
                return {
                    self._masked_key(key, names): self.masked_value(one, key) for key, one in value.items()
                }
            case list():
                return [self.masked_value(one, name) for one in value]
        return value

    def _kind_for_field_name(self, name: str) -> str | None:
        return next((kind for kind, names in self._named.items() if names.search(name)), None)

    def _masked_key(self, name: str, masked_so_far: dict[str, str]) -> str:
        """Masked keys are numbered to keep them distinct, or all but one of their values would be lost."""
        if (masked := self.masked_text(name)) == name:
            return name
        return masked_so_far.setdefault(name, f"{masked} {len(masked_so_far) + 1}")

    def _masked_json(self, text: str) -> str:
        names: dict[str, str] = {}

        def masked_match(found: re.Match[str]) -> str:
            if not (name := found["name"]):
                return _masked_json_token(found[0], self.masked_value)
            value = _masked_json_token(found["value"] or "", partial(self.masked_value, name=name[1:-1]))
            key = _masked_json_token(name, partial(self._masked_key, masked_so_far=names))
            return key + found["colon"] + value

        return _TOKEN.sub(masked_match, secrets.mask_secrets_in_json(text) if self._masks_secrets else text)


def _may_be_of_kind(kind: str, text: str) -> bool:
    """The value is checked too, because a field named `phone` may also hold "iPhone"."""
    return bool(text) if kind == "secret" else sum(map(str.isdigit, text)) >= 3


def _masked_json_token(token: str, mask: Callable[[str], str]) -> str:
    """Masks a string, or a whole number, which may be a card's number."""
    if token.startswith('"'):
        text = json.loads(token) if "\\" in token else token[1:-1]
    elif token.isdigit():
        text = token
    else:
        return token
    return token if (masked := mask(text)) == text else json.dumps(masked, ensure_ascii=False)


def _is_json(text: str) -> bool:
    """JSON is masked as JSON, because a tool's arguments are often JSON within a string, with their own escapes."""
    try:
        return text.lstrip().startswith(("{", "[")) and bool(_check_json(text))
    except (ValueError, RecursionError):
        return False


_redactor = lru_cache(maxsize=256)(Redactor)


def redactor_for_rules(rules: Iterable[str]) -> Redactor | None:
    """Raises if a rule is neither a kind nor a pattern."""
    return _redactor(given) if (given := tuple(rules)) else None
