"""Says why a run was not graded. The provider's own words are left out, as they may quote the key or transcript."""

import re
from collections.abc import Mapping
from typing import Any

from runscore_contracts.evaluations import Usage
from runscore_contracts.states import Trouble
from runscore_contracts.summaries import value_as_text
from runscore_contracts.times import parse_retry_after_secs

FILTERED = "the provider's content filter stopped it"
OVERFLOW = "lower `max_transcript_characters` in the rubric, or give the model a longer context"

_NAME = re.compile(r"[A-Za-z_][\w.\[\]-]{0,59}")
_NO_QUOTA = re.compile(
    r"insufficient_quota|credit balance|insufficient (?:credit|balance|funds)|billing_hard_limit"
    r"|(?:usage|spend(?:ing)?|budget|credit|key) (?:limit|cap)s?\b|budget.{0,20}exceeded"
)
_BAD_KEY = re.compile(
    r"api[ _-]?key.{0,30}(?:invalid|not valid|expired)|(?:invalid|incorrect|valid|expired).{0,12}api[ _-]?key"
)
_MODERATED = re.compile(r"content_filter|content management policy|moderation|flagged")
_REFUSED_SCHEMA = re.compile(
    r"response_format|json_schema|response_schema|structured output|schema|grammar|union"
)
_TOO_LONG = re.compile(
    r"context.{0,20}(?:length|window|size)|too many tokens|(?:prompt|input) is too long|maximum number of tokens"
)
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|model.{0,100}(?:not found|does not exist)"
    r"|access to (?:the )?model|unknown model"
)
_DELAY = re.compile(
    r'(?:retry_?(?:delay|after)\w*"?: ?"?|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?[a-z]*)+)'
)
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60}


class JudgeError(Exception):
    """If `retry_secs` is set, asking again may work. Otherwise the same failure would only be paid for again."""

    def __init__(
        self, message: str, trouble: Trouble = Trouble.FAILING, retry_secs: float | None = None
    ) -> None:
        super().__init__(message)
        self.trouble = trouble
        self.retry_secs = retry_secs
        self.usage: Usage | None = None


class NoStructuredOutputError(JudgeError):
    pass


def refusal_as_error(
    status: int, headers: Mapping[str, str], body: Any, request: Mapping[str, Any]
) -> JudgeError:
    """`body` is the provider's JSON or text. Gateways may put an error, with its own status, in a 200."""
    body = body[0] if isinstance(body, list) and body else body
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {}
    stated = fields.get("code")
    if status < 300 and re.fullmatch(r"[45]\d\d", str(stated)):
        status = int(str(stated))
    elif status < 300:
        status = 429 if "rate" in str(stated) else 502
    said = value_as_text(error)[:20_000].lower()
    code = f" ({stated})" if isinstance(stated, str) and _NAME.fullmatch(stated) else ""
    start = f"the model's provider answered HTTP {status}{code}"

    # A limit on the rate also speaks of limits, but it says when to come back.
    if status == 402 or (_NO_QUOTA.search(said) and not _DELAY.search(said)):
        return JudgeError(f"{start}: the account's quota or credit is spent", Trouble.NO_QUOTA)
    if status in (408, 429):
        trouble = Trouble.RATE_LIMITED if status == 429 else Trouble.DOWN
        return JudgeError(start, trouble, _retry_delay_secs(headers, said))
    if _MODERATED.search(said):
        return JudgeError(f"{start}: {FILTERED}")
    if status == 403 and _NO_MODEL.search(said):
        return JudgeError(f"{start}: it has no such model for this key")
    if status in (401, 403) or _BAD_KEY.search(said):
        return JudgeError(f"{start}: it refuses the API key", Trouble.TOKEN_REFUSED)
    if status == 413 or _TOO_LONG.search(said):
        return JudgeError(f"{start}: the transcript does not fit the model's context; {OVERFLOW}")
    if "response_format" in request and _REFUSED_SCHEMA.search(said):
        return NoStructuredOutputError(f"{start}: it rejects the parameter `response_format`")
    if status >= 500:
        return JudgeError(start, Trouble.from_status(status), _retry_delay_secs(headers, said))
    return JudgeError(start + _describe_bad_request(status, fields.get("param"), said, request))


def _describe_bad_request(status: int, named: object, said: str, request: Mapping[str, Any]) -> str:
    if _NO_MODEL.search(said):
        return ": it has no such model"
    ours = [name for name in request if name not in ("model", "messages")]
    if parameter := named if named in ours else next((name for name in ours if name.lower() in said), None):
        return f": it rejects the parameter `{parameter}`; take that out of the rubric's `request`"
    if isinstance(named, str) and _NAME.fullmatch(named):
        return f": it rejects the parameter `{named}`"
    if status in (404, 405) or status < 400:
        return ": is its URL right? Most end in /v1"
    return ""


def _retry_delay_secs(headers: Mapping[str, str], said: str) -> float:
    """Reads the wait from a `Retry-After` header, or from words like `"retryDelay": "12s"` or `try again in 1m3.5s`."""
    seconds = 0.0
    if found := _DELAY.search(said):
        for number, unit in re.findall(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]*)", found[1]):
            unit_secs = next((size for start, size in _SECONDS_IN.items() if unit.startswith(start)), 1)
            seconds += float(number) * unit_secs
    header_ms = parse_retry_after_secs(headers.get("retry-after-ms", ""))
    return max(seconds, parse_retry_after_secs(headers.get("retry-after", "")), header_ms / 1000)
