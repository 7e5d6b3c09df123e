"""Reads a span's role, and the session, agent, user and tags that it belongs to."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from runscore_contracts.conversation.messages import (
    Fields,
    first_present_value,
    parsed_if_json,
    without_none_values,
)
from runscore_contracts.limits import MAX_ID_BYTES
from runscore_ingest.otlp.attribute_meanings import (
    Meaning,
    meaning_of_name,
    names_that_mean,
    role_hinted_at,
    role_named,
)
from runscore_ingest.otlp.span_failures import is_paused
from runscore_ingest.otlp.span_usage import is_embedding, states_token_counts
from runscore_ingest.otlp.vocabularies import NAMES, genai, langchain
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_MAY_HOLD_SECRETS = ("process.command_args", "process.command_line")
_SAID_ELSEWHERE = frozenset((*NAMES.session, *NAMES.user))
_SESSION_TAGS = ("session_id", "conversation_id", "thread_id")
_STANDS_FOR_NO_ID = ("unknown", "undefined", "none", "null")
_WITHHELD = re.compile(r"[<\[](?:redacted|scrubbed|filtered)\b[^<>\[\]]*[>\]]", re.IGNORECASE)
# Unless told otherwise, these libraries give their own version as the service's.
_SET_THEIR_OWN_VERSION = ("@mastra/otel-exporter", "strands")


def without_json_quotes(value: Any) -> Any:
    """Some stacks write every attribute as JSON, even a word."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=str)
    return value


def is_withheld(value: object) -> bool:
    """With capture off, or a scrubber on, a sender puts the same placeholder in every run."""
    return isinstance(value, str) and bool(_WITHHELD.fullmatch(value))


def first_usable_id(*candidates: object) -> str | None:
    for value in candidates:
        text = str(without_json_quotes(value)) if type(value) in (str, int) else ""
        if text not in ("", ".", "..") and "\0" not in text and len(text.encode()) <= MAX_ID_BYTES:
            return text
    return None


def span_role(span: Span) -> Role | None:
    """Returns None for a span that is no sign of an agent's run."""
    if span.is_log or span.attributes.get("gen_ai.operation.name") == genai.SET_UP:
        return None
    role = _role_by_attributes(span)
    # A tool that pauses is called again when the run resumes, and that is the call.
    if (role is Role.TOOL and is_paused(span)) or (role is Role.MODEL and _only_prepares_a_call(span)):
        return Role.OTHER
    return role


def _role_by_attributes(span: Span) -> Role | None:
    attributes = span.attributes
    said = [roles.get(str(attributes[name])) for name, roles in NAMES.kinds.items() if attributes.get(name)]
    for role in said:
        if role not in (None, Role.OTHER):
            return role
    if said and langchain.is_langgraph_agent(span.name, attributes):
        return Role.AGENT
    if Role.OTHER in said:
        return Role.OTHER
    # A kind that we do not know goes by its words, and then by what the span holds.
    for name in names_that_mean(Meaning.KIND, attributes):
        if role := role_named(str(attributes[name])):
            return role
    meanings = set(map(meaning_of_name, attributes))
    has_words = not meanings.isdisjoint((Meaning.INPUT, Meaning.OUTPUT))
    if (
        has_words
        and not said
        and Meaning.KIND not in meanings
        and (role := role_hinted_at(span.name, attributes))
    ):
        return role
    if Meaning.MODEL in meanings and states_token_counts(attributes):
        has_reply = not meanings.isdisjoint((Meaning.OUTPUT, Meaning.SPREAD_OUTPUT))
        return Role.MODEL if (has_reply or not said) and not is_embedding(attributes) else Role.OTHER
    if Meaning.TOOL_NAME in meanings and not meanings.isdisjoint((Meaning.TOOL_CALL_ID, Meaning.OUTPUT)):
        return Role.TOOL
    if said:
        return Role.OTHER
    return Role.MODEL if "gen_ai.request.model" in attributes else None


def _only_prepares_a_call(span: Span) -> bool:
    """LlamaIndex marks as a model call the step that builds one. What comes out of that is a request."""
    output = first_present_value(span.attributes, *NAMES.output)
    return str(output).startswith('{"messages"') and not states_token_counts(span.attributes)


def stated_models(span: Span) -> list[str]:
    """Returns the model that answered before the one that was asked for."""
    names = (*NAMES.model, *names_that_mean(Meaning.MODEL, span.attributes))
    return list(filter(None, (first_usable_id(span.attributes.get(name)) for name in names)))


def _first_id_under_names(names: Iterable[str], holders: list[Fields]) -> str | None:
    for name in names:
        for holder in holders:
            found = first_usable_id(holder[name]) if name in holder else None
            if found and found.lower() not in _STANDS_FOR_NO_ID and not is_withheld(found):
                return found
    return None


def _first_stated_id(names: Iterable[str], spans: list[Span]) -> str | None:
    """Tries each name in turn on the spans' attributes, and on the first span's resource."""
    return _first_id_under_names(names, [*(span.attributes for span in spans), spans[0].resource])


def _names_in_spans(meaning: Meaning, spans: list[Span]) -> list[str]:
    """Returns the names in the order of the first span that has each."""
    every: Fields = {}
    for span in spans:
        every |= span.attributes
    return names_that_mean(meaning, every | spans[0].resource)


def _metadata_objects(spans: list[Span]) -> list[Fields]:
    texts = dict.fromkeys(
        span.attributes.get(name)
        for span in spans
        for name in NAMES.tags
        if type(span.attributes.get(name)) is str
    )
    return [one for one in map(parsed_if_json, texts) if isinstance(one, dict)]


def stated_session_id(spans: list[Span]) -> str | None:
    """`session.id` wins, then a stack's own name, and then any name that ends like one. MCP's session is no run's."""
    if not (spans := [span for span in spans if not span.is_of_mcp]):
        return None
    if known := _first_stated_id(NAMES.session, spans):
        return known
    # A number under the name of a thread is the operating system's.
    names = [
        name
        for name in _names_in_spans(Meaning.SESSION, spans)
        if "thread" not in name.lower() or not any(type(span.attributes.get(name)) is int for span in spans)
    ]
    names.sort(key=lambda name: "session" not in name.lower())
    return _first_stated_id(names, spans) or _first_id_under_names(_SESSION_TAGS, _metadata_objects(spans))


def _stated_user_id(spans: list[Span]) -> str | None:
    return (
        _first_stated_id(NAMES.user, spans)
        or _first_stated_id(_names_in_spans(Meaning.USER, spans), spans)
        or _first_id_under_names(("user_id",), _metadata_objects(spans))
    )


def stated_agent_name(agent: Span) -> str | None:
    if langchain.is_langgraph_agent(agent.name, agent.attributes):
        return None if agent.name == langchain.UNNAMED else first_usable_id(agent.name)
    verb, _, name = agent.name.partition(" ")
    stated = map(agent.attributes.get, NAMES.agent_name)
    return first_usable_id(*stated, name if verb == "invoke_agent" else None)


def is_step_of_an_agent(root: Span) -> bool:
    """An agent that has no span of its own may send each step as a trace, which names the agent and the session."""
    names = "gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.conversation.id"
    return all(name in root.attributes for name in names)


def service_name(span: Span) -> str | None:
    name = first_usable_id(span.resource.get("service.name"))
    return None if not name or name.startswith("unknown_service") else name


def stated_release(spans: list[Span]) -> str | None:
    """A library's version or the runtime's is no release of the agent, though some send it as the service's."""
    resource = spans[0].resource
    holders = [*(span.attributes for span in spans), resource]
    if release := _first_id_under_names(NAMES.release, holders):
        return release
    version = _first_id_under_names(("service.version",), holders)
    if not version:
        return None
    of_others = {
        str(resource.get(name)).removeprefix("v")
        for name in ("process.runtime.version", "telemetry.sdk.version")
    }
    senders = (str(resource.get(name)) for name in ("telemetry.sdk.name", "service.name"))
    is_a_librarys = any(sender.startswith(_SET_THEIR_OWN_VERSION) for sender in senders)
    return None if is_a_librarys or version.removeprefix("v") in of_others else version


def session_start_fields(spans: list[Span]) -> Fields:
    """`spans` must be the outermost agent's span, and then the spans around it and within it."""
    # Only the first span with tags is used, because the spans within a framework's steps add the framework's own.
    tags = next(filter(None, map(_span_tags, spans)), None)
    facts = {"user_id": _stated_user_id(spans), "task_id": _first_stated_id(NAMES.task_id, spans)}
    resource = {name: value for name, value in spans[0].resource.items() if name not in _MAY_HOLD_SECRETS}
    return without_none_values({**facts, "tags": tags, "resource": resource or None})


def _span_tags(span: Span) -> Fields:
    tags: Fields = {}
    for name, value in span.attributes.items():
        if name in NAMES.tags:
            value = parsed_if_json(value)
            words = {word: True for word in value if isinstance(word, str)} if isinstance(value, list) else {}
            tags |= value if isinstance(value, dict) else words
        elif name.startswith(NAMES.tag_prefixes) and name not in _SAID_ELSEWHERE:
            prefix = next(prefix for prefix in NAMES.tag_prefixes if name.startswith(prefix))
            tags[name.removeprefix(prefix)] = value
    return {name: value for name, value in tags.items() if isinstance(value, str | int | float)}
