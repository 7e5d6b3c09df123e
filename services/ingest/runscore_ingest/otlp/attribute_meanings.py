"""Tells what an attribute states from the words in its name, so that a stack need not be known.

The names in `vocabularies` come first. These rules serve where a span has none of them.
"""

import re
from enum import Enum, auto
from functools import lru_cache

from runscore_contracts.conversation.messages import Fields
from runscore_ingest.otlp.vocabularies.vocabulary import Role


class Meaning(Enum):
    KIND = auto()
    OTHER_KIND = auto()
    """The attribute gives the kind of something, which may not be the span."""
    SESSION = auto()
    USER = auto()
    MODEL = auto()
    TOOL_NAME = auto()
    TOOL_CALL_ID = auto()
    SYSTEM = auto()
    INPUT = auto()
    OUTPUT = auto()
    SPREAD_INPUT = auto()
    SPREAD_OUTPUT = auto()
    IS_FAILURE = auto()
    IS_SUCCESS = auto()
    EXIT_CODE = auto()


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_INPUT = "inputs?|prompts?|arguments|args|question"
_OUTPUT = "outputs?|completions?|response|result|answer"
_HOLDER = "( (value|text|content|messages?|json))?"
# A protocol's own session, a tool's argument and LangSmith's project, which it calls a session, are not the run's.
_NOT_OF_THE_RUN = (
    r"\b(mcp|http|headers?|cookies?|db|rpc|messaging|process|os|auth|browser|parent|args|arguments|parameters|params"
    r"|inputs?|outputs?|result)\b|^langsmith trace|^thread id$"
)
_NOT_WORDS = (
    r"\b(usage|tokens?|cost|count|price|length|size|http|db|rpc|headers?|metadata|settings|schema|format)\b"
)
_NEVER = "(?!)"

# Each rule has what a name's words must end in, and what they must not have. The first rule that fits wins.
_RULES = [
    (meaning, re.compile(rf"\b({ending})$"), re.compile(unless))
    for meaning, ending, unless in (
        (Meaning.KIND, "(span|observation|run|operation|ai) (kind|type)|operation name", "^db|metadata"),
        (Meaning.OTHER_KIND, "kind|type|subtype", _NEVER),
        (Meaning.SESSION, "(session|conversation|thread) id", _NOT_OF_THE_RUN),
        (Meaning.USER, "(user|enduser) id", _NOT_OF_THE_RUN),
        (Meaning.MODEL, "model( name| id)?", r"\b(device|host|embedding|cpu|parameters)\b"),
        (Meaning.TOOL_NAME, "tool( call| definition)? name", "metadata|choice"),
        (Meaning.TOOL_CALL_ID, "tool (call|use) id|^call id", "metadata"),
        (Meaning.SYSTEM, "system (prompt|instructions?)", _NOT_WORDS),
        (Meaning.SPREAD_OUTPUT, rf"({_OUTPUT}|choices)( messages)? \d+ .*(role|content)", _NEVER),
        (Meaning.SPREAD_INPUT, rf"({_INPUT}|messages) \d+ .*(role|content)", _NEVER),
        (Meaning.OUTPUT, f"({_OUTPUT}){_HOLDER}", _NOT_WORDS + r"|\d"),
        (
            Meaning.INPUT,
            f"({_INPUT}){_HOLDER}|user message|(^|request |llm |chat )messages",
            _NOT_WORDS + r"|\d",
        ),
        (Meaning.IS_FAILURE, "is error|^error", _NEVER),
        (Meaning.IS_SUCCESS, "success", _NEVER),
        (Meaning.EXIT_CODE, "^exit|exit (code|status)|return ?code", _NEVER),
    )
]

_SAY_NOTHING_OF_A_ROLE = frozenset(("run", "call", "request", "invoke", "execute", "execution", "mcp", "ai"))
_ROLE_WORDS = {
    Role.AGENT: {"agent"},
    Role.MODEL: {"llm", "model", "chat", "completion", "completions", "generation", "inference"},
    Role.TOOL: {"tool", "retriever"},
}
_ROLE_BY_HINT = {"agent": Role.AGENT, "llm": Role.MODEL, "model": Role.MODEL, "tool": Role.TOOL}


def words_in_name(name: str) -> str:
    """Returns `span inputs` for `spanInputs`, `span.inputs` and `SPAN_INPUTS` alike."""
    return " ".join(_WORD.findall(name[-200:])).lower()


@lru_cache(maxsize=8192)
def meaning_of_name(name: str) -> Meaning | None:
    words = words_in_name(name)
    fitting = (
        meaning for meaning, ending, unless in _RULES if ending.search(words) and not unless.search(words)
    )
    return next(fitting, None)


def names_that_mean(meaning: Meaning, attributes: Fields) -> list[str]:
    return [name for name in attributes if meaning_of_name(name) is meaning]


@lru_cache(maxsize=1024)
def role_named(kind: str) -> Role | None:
    """Returns the role of a kind of span such as `CHAT_MODEL` or `tool_call`."""
    words = set(words_in_name(kind).split()) - _SAY_NOTHING_OF_A_ROLE
    return next((role for role, its_words in _ROLE_WORDS.items() if words and words <= its_words), None)


def role_hinted_at(span_name: str, attributes: Fields) -> Role | None:
    """A span that states no kind of its own may have `subtype` as `model`, or a name such as `agent.step.llm`."""
    for name in names_that_mean(Meaning.OTHER_KIND, attributes):
        if role := _ROLE_BY_HINT.get(str(attributes[name]).lower()):
            return role
    ending = span_name.rpartition(".")[2].lower()
    return _ROLE_BY_HINT[ending] if ending in ("llm", "tool") else None
