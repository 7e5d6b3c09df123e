"""Asks an OpenAI-compatible provider to grade one run."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import httpx

from runscore.judge import grades, prompt
from runscore.judge.errors import FILTERED, OVERFLOW, JudgeError, NoStructuredOutputError, refusal_as_error
from runscore.judge.transcript import transcript_text_for_judge
from runscore_contracts import __version__
from runscore_contracts.conversation.messages import first_present_value, normalised_message
from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.limits import MAX_REPLY_BYTES, SHORTEST_SECRET, describe_size
from runscore_contracts.proxies import proxy_url_unless_loopback
from runscore_contracts.quoted_secrets import without_secret
from runscore_contracts.rubrics import Rubric
from runscore_contracts.states import Trouble
from runscore_contracts.usage import INPUT, OUTPUT, TIER, read_usage

# Each match of this pattern is at least one token, whatever the tokeniser. Python does not count the vowel signs of
# Hindi or Tamil as letters, so words in other scripts than Latin end only at a space or at ASCII punctuation.
_SURELY_A_TOKEN = re.compile(r"(?:[A-Za-z_]|[^\x00-\x7f\s])+|[0-9]+")
_STOPPED_BY_A_FILTER = re.compile(r"content_filter|safety|prohibited_content|blocklist|spii", re.IGNORECASE)
_SMALLEST_CONTEXT = 1024
_CUT_OFF = "the model's reply was cut off at its limit of tokens"


class Grade(NamedTuple):
    scores: dict[str, Any]
    reasoning: dict[str, str]
    summary: str
    usage: Usage | None


class Question(NamedTuple):
    messages: list[dict[str, str]]
    is_shortened: bool


def chat_completions_url(base_url: str) -> httpx.URL:
    """The query string is kept, because Azure has its `api-version` there. `base_url` may be the whole address."""
    url = httpx.URL(base_url)
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


class Judge:
    """Grades runs against a rubric. A judge takes no key, address or header from the environment."""

    def __init__(
        self, rubric: Rubric, model: str, base_url: str, key: str | None, timeout_secs: float
    ) -> None:
        self.rubric = rubric
        self.model = model
        self.version = prompt.judge_version(rubric, model)
        self._url = chat_completions_url(base_url)
        self._key = key
        self._timeout_secs = timeout_secs
        self._has_structured_output = True
        headers = {"User-Agent": f"runscore/{__version__}"}
        if key:
            headers |= {"Authorization": f"Bearer {key}"} | ({"api-key": key} if self._url.query else {})
        limits = httpx.Limits(max_connections=None, keepalive_expiry=1)
        transport = httpx.AsyncHTTPTransport(proxy=proxy_url_unless_loopback(base_url), limits=limits)
        timeout = httpx.Timeout(None, connect=10)
        self._http = httpx.AsyncClient(transport=transport, headers=headers, timeout=timeout)

    async def close(self) -> None:
        await self._http.aclose()

    def build_question(self, run: EvalRequest) -> Question:
        """Call this on a thread, because it takes a while for a long run."""
        if gap := run.blind_spot:
            raise JudgeError(f"not graded: {gap.cause}. {gap.cure}")
        rubric = self.rubric
        text, is_shortened = transcript_text_for_judge(run, rubric.max_transcript_characters, rubric.hide)
        instructions = {"role": "system", "content": prompt.system_prompt_for(rubric)}
        return Question([instructions, {"role": "user", "content": text}], is_shortened)

    async def ask_for_grade(self, question: Question) -> Grade:
        try:
            async with asyncio.timeout(self._timeout_secs):
                completion = await self._request_completion(question)
        except TimeoutError:
            cause = f"the model's provider did not answer within {self._timeout_secs:g} s"
            raise JudgeError(cause, Trouble.DOWN, 0) from None
        except httpx.HTTPError as error:
            cause = f"the model's provider cannot be reached ({type(error).__name__})"
            raise JudgeError(cause, Trouble.DOWN, 0) from None
        usage = _parse_usage(completion, self.model)
        try:
            _check_model_read_whole_prompt(question, usage)
            reply = _reply_text(completion["choices"][0])
            scores, reasoning = grades.parse_scores_and_reasoning(reply, self.rubric)
        except JudgeError as error:
            error.usage = usage
            raise
        ending = ", from a shortened transcript." if question.is_shortened else "."
        return Grade(scores, reasoning, f"Graded by {self.model}{ending}", usage)

    async def _request_completion(self, question: Question) -> dict[str, Any]:
        request = {"model": self.model, "messages": question.messages, **self.rubric.request}
        if self._has_structured_output and "response_format" not in request:
            structured = {**request, "response_format": prompt.response_format_for(self.rubric)}
            try:
                return await self._post_for_completion(structured)
            except NoStructuredOutputError:
                self._has_structured_output = False
        return await self._post_for_completion(request)

    async def _post_for_completion(self, request: dict[str, Any]) -> dict[str, Any]:
        received = bytearray()
        async with self._http.stream("POST", self._url, json=request) as response:
            async for chunk in response.aiter_bytes():
                received += chunk
                if len(received) > MAX_REPLY_BYTES:
                    limit = describe_size(MAX_REPLY_BYTES)
                    raise JudgeError(f"the provider's answer is over the limit of {limit}")
        body: Any = received.decode(errors="replace")
        if self._key and len(self._key) >= SHORTEST_SECRET:
            body = without_secret(body, self._key)
        with suppress(ValueError, RecursionError):
            body = json.loads(body, strict=False)
        match body if response.is_success else {"error": True}:
            case {"choices": [{"error": dict(error)}, *_]}:
                raise refusal_as_error(response.status_code, response.headers, error, request)
            case {"choices": [dict(), *_]}:
                return dict(body)
            case {"error": _}:
                raise refusal_as_error(response.status_code, response.headers, body, request)
        raise JudgeError("the provider's answer is not a chat completion; is its URL right?")


def _parse_usage(completion: dict[str, Any], model: str) -> Usage | None:
    stated = completion.get("usage")
    used = read_usage({**stated, TIER: completion.get(TIER)} if isinstance(stated, dict) else {})
    if INPUT not in used:
        return None
    return Usage(input_tokens=used[INPUT], output_tokens=used.get(OUTPUT, 0), model=model, as_stated=used)


def _check_model_read_whole_prompt(question: Question, usage: Usage | None) -> None:
    """Raises if the provider counted too few tokens. Ollama cuts a prompt to its context without saying so."""
    if usage and usage.input_tokens >= _SMALLEST_CONTEXT:
        at_least = sum(len(_SURELY_A_TOKEN.findall(message["content"])) for message in question.messages)
        if usage.input_tokens < at_least:
            read = f"the model read only {usage.input_tokens:,} tokens of a prompt of over {at_least:,}"
            raise JudgeError(f"{read}; {OVERFLOW}")


def _reply_text(choice: dict[str, Any]) -> str:
    message = choice.get("message")
    message = message if isinstance(message, dict) else {}
    if _STOPPED_BY_A_FILTER.match(str(choice.get("finish_reason"))):
        raise JudgeError(f"the model gave no grade: {FILTERED}")
    if message.get("refusal") or choice.get("finish_reason") == "refusal":
        raise JudgeError("the model refused to grade this run")
    if choice.get("finish_reason") == "length":
        advice = "raise any limit in the rubric's `request` (`max_completion_tokens`), or the server's own"
        raise JudgeError(f"{_CUT_OFF}; {advice}")
    reply = normalised_message({"role": "assistant", "content": message.get("content")})
    # A local server that is asked for structured output may put all of it where the model's thinking belongs.
    thinking = first_present_value(message, "reasoning_content", "reasoning")
    return str(reply.get("content", "")).strip() or (thinking if isinstance(thinking, str) else "")
