"""Reads a span's role, and the session, agent, user and tags that it belongs to."""

from collections.abc import Iterable

from runscore_contracts.conversation.messages import (
    Fields,
    first_present_value,
    parsed_if_json,
    without_none_values,
)
from runscore_contracts.limits import MAX_ID_BYTES
from runscore_ingest.otlp.span_usage import states_token_counts
from runscore_ingest.otlp.vocabularies import NAMES, genai, langchain
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_MODELS = frozenset(NAMES.model)
_REPLIES = frozenset(NAMES.response)
_MAY_HOLD_SECRETS = ("process.command_args", "process.command_line")
_SAID_ELSEWHERE = frozenset((*NAMES.session, *NAMES.user))


def first_usable_id(*candidates: object) -> str | None:
    for value in candidates:
        text = str(value) if type(value) in (str, int) else ""
        if text not in ("", ".", "..") and "\0" not in text and len(text.encode()) <= MAX_ID_BYTES:
            return text
    return None


def span_role(span: Span) -> Role | None:
    """Returns None for a span that is no sign of an agent's run."""
    attributes = span.attributes
    if attributes.get("gen_ai.operation.name") == genai.SET_UP:
        return None
    said = [roles.get(str(attributes[name])) for name, roles in NAMES.kinds.items() if attributes.get(name)]
    for role in said:
        if role not in (None, Role.OTHER):
            return Role.OTHER if role is Role.MODEL and _only_prepares_a_call(span) else role
    if not said:
        is_call = "gen_ai.request.model" in attributes or _has_model_and_tokens(span)
        return Role.MODEL if is_call else None
    if langchain.is_langgraph_agent(span):
        return Role.AGENT
    # An operation that we do not know goes by what the span holds.
    is_call = Role.OTHER not in said and _has_model_and_tokens(span) and not _REPLIES.isdisjoint(attributes)
    return Role.MODEL if is_call else Role.OTHER


def _only_prepares_a_call(span: Span) -> bool:
    """LlamaIndex marks as a model call the step that builds one. What comes out of that is a request."""
    output = first_present_value(span.attributes, *NAMES.output)
    return not states_token_counts(span.attributes) and str(output).startswith('{"messages"')


def _has_model_and_tokens(span: Span) -> bool:
    return not _MODELS.isdisjoint(span.attributes) and states_token_counts(span.attributes)


def first_stated_id(names: Iterable[str], spans: list[Span]) -> str | None:
    """Tries each name in turn on the spans' attributes, and then on the first span's resource."""
    for holders in ([span.attributes for span in spans], [spans[0].resource]):
        for name in names:
            for holder in holders:
                if name in holder and (found := first_usable_id(holder[name])):
                    return found
    return None


def stated_agent_name(agent: Span) -> str | None:
    if langchain.is_langgraph_agent(agent):
        return None if agent.name == langchain.UNNAMED else first_usable_id(agent.name)
    verb, _, name = agent.name.partition(" ")
    stated = map(agent.attributes.get, NAMES.agent_name)
    return first_usable_id(*stated, name if verb == "invoke_agent" else None)


def service_name(span: Span) -> str | None:
    name = first_usable_id(span.resource.get("service.name"))
    return None if not name or name.startswith("unknown_service") else name


def stated_release(spans: list[Span]) -> str | None:
    return first_stated_id((*NAMES.release, "service.version"), spans)


def session_start_fields(spans: list[Span]) -> Fields:
    """`spans` must be the outermost agent's span, and then the spans around it and within it."""
    # Only the first span with tags is used, because the spans within a framework's steps add the framework's own.
    tags = next(filter(None, map(_span_tags, spans)), None)
    facts = {"user_id": first_stated_id(NAMES.user, spans), "task_id": first_stated_id(NAMES.task_id, spans)}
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
