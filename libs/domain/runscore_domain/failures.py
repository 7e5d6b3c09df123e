"""Gives each failure a signature: its kind, its tool, and its message without the parts that vary."""

import hashlib
import json
import re
import zlib
from typing import Any, NamedTuple

from runscore_contracts.causes import FailureKind as Kind
from runscore_contracts.conversation.turn_reading import failure_reason
from runscore_contracts.jsontext import without_nul
from runscore_contracts.summaries import value_as_text

_READ_CHARACTERS = 2000
_LONGEST_TITLE = 200
_LONGEST_STATEMENT = 600
_END_OF_A_TRACEBACK_CHARACTERS = 1_000_000
_CUT_OFF = frozenset(
    {
        "length",
        "max_tokens",
        "max_output_tokens",
        "max_tokens_reached",
        "model_length",
        "model_context_window_exceeded",
    }
)
_KINDS = {"tool": Kind.TOOL_ERROR, "model": Kind.MODEL_ERROR, "hook": Kind.HOOK_ERROR}

PATTERN_TITLES = {
    Kind.LOOP: "The same call, again and again, with the same result",
    Kind.UNANSWERED_CALL: "A call got no result",
    Kind.NEVER_ENDED: "The run never ended",
    Kind.CUT_OFF: "The model's reply was cut off",
}
"""The titles of these failures quote nothing from a transcript."""

_TYPED = re.compile(r"((?:\w+\.)*[A-Z]\w*(?:Error|Exception))(?:: |$)")
_MESSAGE_IN_AN_OBJECT = re.compile(
    r"""\{.*?["'](?:message|msg|detail|error)["']: ?(["'])((?:\\.|(?!\1)[^\\])+)\1.*""", re.DOTALL
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d))?"
_CODE_NAME = r"""["'`][A-Za-z_][A-Za-z_.-]{0,80}["'`]"""
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_WRAPPED = re.compile(r"""\b([A-Z]\w*(?:Error|Exception))\((["'])(.*?)\2\)""")
_INVALID = re.compile(
    r"\d+ validation errors? for (\S+)\n(?:(\S.*)\n)?\s+(.*?)(?: \[type=.*)?$", re.MULTILINE
)
_LAST_FRAME = re.compile(r'(?s:.*)^  File ".*\n(?: .*\n)*', re.MULTILINE)
_FRAME_OF_A_GROUP = re.compile(r"^ *(?:\| ?|\+[-+].*\n?)", re.MULTILINE)
# Libraries add the stack, the statement that failed, or where to read more.
_APPENDIX = re.compile(
    r'\n\s*(?:at |File "|Traceback|LINE \d+:|For (?:troubleshooting|further information))'
    r"|\s\[SQL: |\s\(Background on this error"
)
# A parser quotes what it could not read, often with no quotation marks, or with more of them inside.
_BEFORE_WHAT_A_PARSER_QUOTES = re.compile(
    r"(?i)\b(?:pars(?:e|ing)|decod(?:e|ing)|(?:in)?valid|malformed|unexpected|expected)\b[^:\n]{0,60}?"
    r"\b(?:(?:output|json|response|completion|reply|text|content|got|received):\s|from completion )"
)
_BEFORE_LONG_WORDS = re.compile(r"(?:(?:[^\s:]+ ){0,11}[^\s:]+: )+")
_LONG_QUOTE_AT_THE_END = re.compile(
    r"""(.{0,200}?[ =])(["'`])(?![^\s"'`]{1,60}\2[ .,:)])(?s:.{300,})\2[.)]*"""
)
# The first pattern that fits is used. A status code or a name in the program identifies the fault, so both stay.
_KEPT = ("status", "name")
_VARYING = {
    "name": r"\b(?:attribute|module named|import name|constraint|column|relation|argument|parameter|property|field)"
    rf":? {_CODE_NAME}|{_CODE_NAME}(?= object\b| is not defined| is a required)|\b(?:returned|responded with|error \()"
    r" ?[45]\d\d\b(?![.,]\d| [a-z])"
    r"|(?<![\w.])[a-z][a-z_]+\d?(?:\.[a-z_]+)*\.[A-Z][a-z]+[A-Za-z]*\b",
    "row": r"(?<=\)=)\(.*?\)(?= |$)|(?<=row contains )\(.*\)",
    "status": r"(?i:\b(?:HTTP(?:/\d\.\d)?(?: error)?|status(?:[ _]code)?|error code|(?:client|server) error)"
    r"[ :=']{1,3}[1-5]\d\d\b(?:(?<='\d\d\d)[^']*')?|^[45]\d\d (?=(?-i:[A-Z]))"
    r"|\bexit(?:ed with)? (?:code|status):? \d{1,3}\b)",
    "person": r"(?:(?<=\b[Cc]ustomer )|(?<=\b[Uu]ser )|(?<=\b[Pp]assenger )|(?<=\b[Pp]atient ))"
    r"(?!Not\b)[A-Z][a-z]+ (?!Not\b|Error\b|Service\b)[A-Z][a-z]+\b",
    "route": r"(?<=\bfrom )(?!(?:CSV|XML|PDF|PNG|JPG|STR|INT) )[A-Z]{3} to [A-Z]{3}\b",
    "text": r"""(?<!\w)'.*?'(?!\w)|"(?:\\.|[^"\\])*"|`[^`]*`|\u201c.*?\u201d|\u2018.*?\u2019(?!\w)""",
    "url": r"\b[a-z][a-z0-9+]{1,15}://[^\s)]*[^\s).,;:]",
    "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "date": rf"\b{_WEEKDAY}(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}})?|\d\d? {_MONTH} \d{{4}})(?:[T ]{_TIME})?|\b{_TIME}",
    "path": r"(?<![\w/])(?:~|\.{1,2}|[A-Z]:)?(?:[/\\][\w.@%+-]*\w){2,}/?(?:\?[^\s)]+)?",
    "n": r"\b(?:\d+[hm]){1,2}[\d.]+[ms]\b"
    r"|(?<![\w.])[-+#$\u20ac\u00a3]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?:%|ms|s|m|h|[KMG]i?B)?(?![\w-])",
    "id": r"(?:(?<=reservation )|(?<=booking )|(?<=order )|(?<=ticket ))[A-Z]{5,8}\b"
    r"|(?<![\w-])#?(?=[\w-]*\d)\w[\w-]*|\b(?:req|call|toolu|chatcmpl|msg|run|org|cus|ch|pi)[_-][a-z]*[A-Z]\w+",
}
_ANY_VARYING = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _VARYING.items()))
_LIST_OF_ALIKE = re.compile(r"(<[a-z]+>)(?:(?:,? (?:and|or) |, ?)\1)+")


class FailureSignature(NamedTuple):
    kind: Kind
    tool: str | None
    error_type: str | None
    title: str

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:16]

    @property
    def cause_checksum(self) -> int:
        """An exception that is passed upwards keeps the end of its message, and so this checksum."""
        cause = self.title.rpartition(": ")[2]
        return zlib.crc32((cause if " " in cause else self.title).encode(errors="replace"))


def pattern_signature(kind: Kind, tool: str | None = None) -> FailureSignature:
    return FailureSignature(kind, tool, None, PATTERN_TITLES[kind])


NEVER_ENDED = pattern_signature(Kind.NEVER_ENDED)


def cut_off_signature(reason: object) -> FailureSignature | None:
    is_cut_off = isinstance(reason, str) and reason.lower().rpartition(".")[2] in _CUT_OFF
    return pattern_signature(Kind.CUT_OFF) if is_cut_off else None


def error_signature(
    event_type: str, tool: str | None, error_type: str | None, payload: dict[str, Any]
) -> FailureSignature | None:
    """Returns None for an `agent_end` that has only a failed outcome, because such an end names no fault."""
    if event_type == "agent_end" and payload.get("error") in (None, True, False, ""):
        return None
    reason = failure_reason(payload)
    if reason in (payload.get("status"), payload.get("outcome"), "failed") and payload.get("output"):
        reason = value_as_text(payload["output"])
    line = _main_error_line(reason)
    if typed := _TYPED.match(line):
        error_type, line = error_type or typed[1], line[typed.end() :]
    error_type = error_type and error_type.rpartition(".")[2]
    line = line.removeprefix(f"{error_type}: ")
    is_a_missing_key = error_type == "KeyError" and re.fullmatch(_CODE_NAME, line)
    if not is_a_missing_key:
        line = mask_varying_parts(_WRAPPED.sub(r"\1: \3", line)) or error_type or "failed"
    return FailureSignature(_KINDS.get(event_type.partition("_")[0], Kind.ERROR), tool, error_type, line)


def _main_error_line(reason: str) -> str:
    if reason.lstrip("+ \n").startswith(("Traceback", "Exception Group Traceback")):
        reason = _exception_in_traceback(reason[-_END_OF_A_TRACEBACK_CHARACTERS:])
    text = reason.strip()[:_READ_CHARACTERS]
    if invalid := _INVALID.search(text):
        return f"ValidationError: {invalid[1]}.{invalid[2] or ''}: {invalid[3]}"
    text = _APPENDIX.split(text, maxsplit=1)[0]
    before_object = text.partition("{")[0]
    if parser := _BEFORE_WHAT_A_PARSER_QUOTES.search(before_object, 0, _LONGEST_TITLE):
        return f"{text[: parser.end()]}<text>"
    if (quoting := _LONG_QUOTE_AT_THE_END.fullmatch(reason.strip())) and "{" not in quoting[1]:
        return f"{quoting[1]}<text>"
    # The message is picked out of a provider's whole answer, where it stands among ids and quoted names.
    if found := _MESSAGE_IN_AN_OBJECT.match(text, len(before_object)):
        text = before_object.removesuffix("[") + found[2]
    if len(text) > _LONGEST_STATEMENT and (statement := _BEFORE_LONG_WORDS.match(text)):
        # A type alone says too little, so the words after it are kept.
        return text if _TYPED.fullmatch(statement[0]) else f"{statement[0]}<text>"
    return text


def _exception_in_traceback(traceback: str) -> str:
    """Returns what follows the last frame. However long the message is, the exception's type comes first in that."""
    is_a_group = "Exception Group Traceback" in traceback
    text = _FRAME_OF_A_GROUP.sub("", traceback) if is_a_group else traceback
    frame = _LAST_FRAME.match(text)
    if frame and not is_a_group:
        return text[frame.end() :]
    # The frames have been cut off, or each of a group's exceptions has its own.
    lines = [line for line in text.splitlines() if line[:1].strip()]
    return next((line for line in reversed(lines) if _TYPED.match(line)), "".join(lines[-1:]))


def mask_varying_parts(message: str) -> str:
    text = " ".join(without_nul(message).split())
    if len(text) > 2 and text[0] == text[-1] == '"' and '"' not in text[1:-1]:
        text = text[1:-1]
    text = _ANY_VARYING.sub(
        lambda found: found[0] if found.lastgroup in _KEPT else f"<{found.lastgroup}>", text
    )
    return _LIST_OF_ALIKE.sub(r"\1", text)[:_LONGEST_TITLE]


def failure_title(fault: FailureSignature, *, may_quote: bool) -> str:
    """The title holds no text from a transcript unless `may_quote` is true."""
    where = f"{fault.tool}: " if fault.tool else ""
    if may_quote or fault.kind in PATTERN_TITLES:
        kind = f"{fault.error_type}: " if fault.error_type not in (None, fault.title) else ""
        return f"{where}{kind}{fault.title}"
    return f"{where}{fault.kind.replace('_', ' ')} {fault.id}"
