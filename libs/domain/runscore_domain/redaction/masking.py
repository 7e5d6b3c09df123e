"""Masks text, and JSON so that it stays JSON and what is not masked keeps its spelling."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Callable, Container, Iterable
from functools import lru_cache, partial
from itertools import groupby
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Raw

from runscore_domain.next_step import Result
from runscore_domain.redaction import fields
from runscore_domain.redaction.fields import JSON_STRING, Name
from runscore_domain.redaction.kinds import KINDS, NamedValues
from runscore_domain.redaction.rules import compile_pattern_masker, split_rules
from runscore_domain.redaction.user_ids import hashed_user_id
from runscore_domain.repeats import decode_fields, decode_items

_NEVER_MASKED_FIELDS = frozenset(
    """timestamp type session_id agent_id parent_id task_id trace_id span_id tool_call_id model_call_id hook_id
    input_id pause_id environment release model tool_name duration_ms input_tokens output_tokens cached_input_tokens
    cache_write_tokens context_window cost_usd""".split()  # noqa: SIM905
)

_REPEATED = ("messages", "tools")
_MOST_REMEMBERED = 20_000
_SHORTEST_OF_ANY_KIND = 6
_SHORT_TEXT = 32

_TOKEN = re.compile(rf"({JSON_STRING})(\s*:)?|-?\d[\d.eE+-]*")

_check_json = msgspec.json.Decoder(Raw).decode


class Redactor:
    def __init__(self, entries: tuple[str, ...], user_key: UUID) -> None:
        rules = split_rules(entries)
        kinds = [kind for name, kind in KINDS.items() if name in rules]
        self._maskers_by_look = [kind.mask_by_look for kind in kinds]
        self._pattern_maskers = [compile_pattern_masker(rule) for rule in rules if rule not in KINDS]
        self._named = [kind.named for kind in kinds if kind.named]
        self._name_cues = _pattern_for_any([cue for one in self._named for cue in one.cues])
        self._kinds_named = lru_cache(maxsize=4096)(self._find_kinds_named)
        # Most of what is masked is short, and recurs in every event: keys, roles and tools' names.
        self._masked_short_text = lru_cache(maxsize=4096)(self._masked_any_text)
        self._user_key = user_key
        self._clean: set[bytes] = set()

    def masked_text(self, text: str) -> str:
        return (self._masked_short_text if len(text) <= _SHORT_TEXT else self._masked_any_text)(text)

    def _masked_any_text(self, text: str) -> str:
        if len(text) >= _SHORTEST_OF_ANY_KIND:
            if _is_json(text):
                return self._masked_list_of_objects(text) or self._masked_json(text)
            if text.startswith("{") and all(map(_is_json, filter(str.strip, lines := text.split("\n")))):
                return "\n".join(map(self._masked_json, lines))
            text = self._with_named_values_masked(text, is_json=False)
            for mask in self._maskers_by_look:
                text = mask(text)
        for mask in self._pattern_maskers:
            text = mask(text)
        return text

    def masked_user_id(self, user_id: Any) -> Any:
        """Returns the id, or its hash if any of it would be masked. One mask for all would make them one user."""
        if type(user_id) not in (str, int):
            return self.masked_value(user_id)
        text = str(user_id)
        return user_id if self.masked_text(text) == text else hashed_user_id(self._user_key, text)

    def masked_event(self, payload: str) -> str:
        return self.masked_json_object(payload, _NEVER_MASKED_FIELDS)

    def masked_json_object(self, json_object: str, but: Container[str]) -> str:
        written = []
        for name, raw in decode_fields(json_object).items():
            key, value = json.dumps(name, ensure_ascii=False), bytes(raw).decode()
            if name in but:
                written.append(f"{key}:{value}")
            elif name == "user_id" and not value.startswith(("{", "[")):
                written.append(f"{key}:{_masked_json_token(value, self.masked_user_id)}")
            elif name in _REPEATED and (masked := self._masked_list_of_objects(value)):
                written.append(f"{key}:{masked}")
            else:
                written.append(self._masked_json_cached(f"{key}:{value}"))
        return "{" + ",".join(written) + "}"

    def masked_value(self, value: Any, name: str = "") -> Any:
        """Returns a masked copy of a value that was decoded from JSON, in which it may have stood under a name."""
        if isinstance(value, str) and not self._name_cues.search(name.lower()):
            return self.masked_text(value)
        if value is None or isinstance(value, float):
            return value
        written = json.dumps({name: value}, ensure_ascii=False)
        masked = self._masked_json(written)
        return value if masked == written else json.loads(masked).popitem()[1]

    def masked_result(self, result: Result) -> Result:
        """An evaluator may look things up, or be sent what was stored before redaction. Numbers are left as scores."""

        def masked_values(by_key: dict[str, Any] | None, kinds: tuple[type, ...]) -> dict[str, Any] | None:
            return by_key and {
                key: self.masked_value(one) if isinstance(one, kinds) else one for key, one in by_key.items()
            }

        return dataclasses.replace(
            result,
            error=self.masked_value(result.error),
            summary=self.masked_value(result.summary),
            reasoning=masked_values(result.reasoning, (object,)),
            scores=masked_values(result.scores, (str, list, dict)),
        )

    def _find_kinds_named(self, name: Name) -> list[NamedValues]:
        return [kind for kind in self._named if kind.is_name_of_one(name)]

    def _with_named_values_masked(self, text: str, *, is_json: bool) -> str:
        # This is the only letter that gets longer in lower case, which would shift every place after it.
        lower = text.replace("\u0130", "I").lower()
        masks, place = [], 0
        while cue := self._name_cues.search(lower, place):
            name, span = fields.name_around(text, *cue.span())
            place = span[1]
            for kind in self._kinds_named(name):
                for field in fields.fields_after_name(text, name, span, is_json=is_json):
                    if found := kind.find_in_field(field):
                        masks.append((*found, f"{field.quote_to_add}{kind.mask}{field.quote_to_add}"))
                        place = place if field.is_delimited else found[1]
        pieces: list[str] = []
        kept_to = 0
        for start, end, mask in sorted(masks):
            if start >= kept_to:
                pieces += text[kept_to:start], mask
            kept_to = max(kept_to, end)
        return "".join([*pieces, text[kept_to:]]) if masks else text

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

    def _masked_key(self, name: str, masked_so_far: dict[str, str]) -> str:
        """Masked keys are numbered to keep them distinct, or all but one of their values would be lost."""
        if (masked := self.masked_text(name)) == name:
            return name
        return masked_so_far.setdefault(name, f"{masked} {len(masked_so_far) + 1}")

    def _masked_json(self, text: str) -> str:
        masked_key = partial(self._masked_key, masked_so_far={})

        def masked_match(found: re.Match[str]) -> str:
            if colon := found[2]:
                return _masked_json_token(found[1], masked_key) + colon
            return _masked_json_token(found[0], self.masked_text)

        return _TOKEN.sub(masked_match, self._with_named_values_masked(text, is_json=True))


def _pattern_for_any(cues: Iterable[str]) -> re.Pattern[str]:
    """Each cue begins with a letter. Cues that share it are tried together, which is three times as quick."""
    by_letter = groupby(sorted(cues), key=lambda cue: cue[0])
    branches = [f"{letter}(?:{'|'.join(cue[1:] for cue in its)})" for letter, its in by_letter]
    return re.compile("|".join(branches) or "(?!)")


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


def redactor_for_rules(rules: Iterable[str], user_key: UUID) -> Redactor | None:
    return _redactor(given, user_key) if (given := tuple(rules)) else None
