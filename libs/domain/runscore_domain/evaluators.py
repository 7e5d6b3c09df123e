"""What an evaluator may be set to."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, urlsplit

from runscore_contracts.dimensions import DIMENSIONS, Source
from runscore_contracts.evaluators import NAME_PATTERN, EvaluatorChange, EvaluatorKind
from runscore_contracts.limits import JUDGES_INACTIVITY_SECS
from runscore_contracts.queries.syntax import values_by_key
from runscore_domain.errors import BadBodyError, ConflictError, ForbiddenError

JUDGES_SETTLE_SECS = 120
FILTERS = [*(one.name for one in DIMENSIONS.values() if one.source is not Source.EVALUATION), "with_tool"]

DEFAULTS_BY_KIND: dict[EvaluatorKind, dict[str, Any]] = {
    EvaluatorKind.HTTP: {},
    # A judge has no `/config` to say when a run that never ends is scored.
    EvaluatorKind.JUDGE: {
        "settle_secs": JUDGES_SETTLE_SECS,
        "inactivity_timeout_secs": JUDGES_INACTIVITY_SECS,
    },
}

_RESERVED = ("run", "label")
_PORTS = {"http": 80, "https": 443}
# Clients and servers disagree on where a path with any of these leads.
_TWISTED_PATH = re.compile(r"/\.\.?(?:/|;|$)|//|\\|%(?:2e|2f|5c|25)", re.IGNORECASE)
_HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:.]+")


class Reach(NamedTuple):
    """The sessions that an evaluator scores."""

    filters: dict[str, list[str]]
    sample_rate: float

    @property
    def is_everything(self) -> bool:
        return not self.filters and self.sample_rate >= 1


def check_name(name: str, field: str = "name") -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise BadBodyError(f"{field}: use up to 40 of a-z, 0-9, _ and -, and start with a letter or a digit")
    if name in _RESERVED:
        raise BadBodyError(f"{field}: {name} is taken by the measures named {name}/...")
    if name == "case":
        raise ConflictError(f"{field}: case is reserved for the checks of test cases")


def check_is_called(name: str, kind: str) -> None:
    if kind == EvaluatorKind.EXTERNAL:
        raise ConflictError(f"{name} is an external evaluator, which is never called; its results are posted")


def kind_for(body: EvaluatorChange) -> EvaluatorKind:
    """Returns the kind of the evaluator that a request's body would create."""
    return EvaluatorKind.JUDGE if body.judge else EvaluatorKind.HTTP


def check_kind_is_kept(kind: str, change: EvaluatorChange) -> None:
    if "judge" in change.model_fields_set and kind_for(change) != kind:
        fix = "add another evaluator"
        raise BadBodyError(f"judge: this evaluator's kind is {kind}, which cannot be changed; {fix}")


def settings_to_store(change: EvaluatorChange) -> dict[str, Any]:
    """Returns the settings that the change gives, in their stored form, less the URL and the token."""
    names = change.model_fields_set & EvaluatorChange.model_fields.keys() - {"url", "token"}
    given = change.model_dump(include=names)
    if change.judge:
        if not change.judge.model:
            raise BadBodyError("judge.model: say which model grades")
        given["judge"] = change.judge.as_json_without_defaults()
    if "filters" in given:
        given["filters"] = _validated_filters(change.filters)
    return given


def _validated_filters(given: Mapping[str, str | list[str]]) -> dict[str, list[str]]:
    filters = {name: [values] if isinstance(values, str) else values for name, values in given.items()}
    for name, values in filters.items():
        if name not in FILTERS:
            known = ", ".join(FILTERS)
            raise BadBodyError(f"filters: an evaluator filters on {known}, and not on {name[:40]}")
        if not (values and all(values)):
            raise BadBodyError(f"filters: {name} is empty; give it a value, or leave it out")
    try:
        values_by_key(filters.get("tag", []))
    except ValueError as error:
        raise BadBodyError(f"filters: tag {error}") from None
    return filters


def plain_url(text: str) -> SplitResult:
    """Splits a URL. Raises `ValueError` for a URL that two parsers could take to lead to different places."""
    try:
        url = urlsplit(text)
        is_valid = url.scheme in _PORTS and _HOST.fullmatch(url.hostname or "") and url.port != 0
    except ValueError:
        is_valid = None
    is_plain_text = text.isascii() and text.isprintable() and " " not in text
    if not (is_valid and is_plain_text) or _TWISTED_PATH.search(url.path):
        encoded = "with any space or letter beyond ASCII percent-encoded"
        raise ValueError(f"must be a URL like http://host:port/path, {encoded}")
    return url


def base_url(text: str, *, is_a_judges: bool) -> str:
    """Returns the URL in its stored form, or raises `ValueError`. Readers of scores see it, so it holds no secret."""
    url = plain_url(text := text.strip())
    asked = {name for name, _ in parse_qsl(url.query, keep_blank_values=True)}
    if "@" in url.netloc or "#" in text or asked - ({"api-version"} if is_a_judges else set()):
        query = "no query but api-version" if is_a_judges else "no query"
        raise ValueError(f"must have no password and {query}; a secret goes in the token")
    return url._replace(path=url.path.rstrip("/")).geturl()


def check_allowed(url: str, prefixes: Iterable[str], what: str) -> None:
    def place(parts: SplitResult) -> list[object]:
        return [parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], *parts.path.split("/")]

    wanted = place(urlsplit(url))
    if not any(wanted[: len(start)] == start for start in (place(urlsplit(prefix)) for prefix in prefixes)):
        raise ForbiddenError(f"url: only the instance admin may aim {what} outside ALLOWED_URLS")
