"""Finds the values that stand under a name, in any syntax: JSON, Python, YAML, a URL, a command or a sentence."""

import re
import string
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))"
"""This matches the start of a word. In text that quotes other text, a line break is a backslash and a letter."""
JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'

Span = tuple[int, int]


class Certainty(IntEnum):
    """Says how sure the syntax makes it that the text after a name is the name's value."""

    DOUBTFUL = 1
    """The two only stand side by side."""
    LIKELY = 2
    """The text may also be the rest of a sentence, as after a colon or "is"."""
    CERTAIN = 3


class Name(NamedTuple):
    words: tuple[str, ...]
    """The words are in lower case, so `dbPassword`, `DB_PASSWORD` and `--db-password` have the same ones."""
    is_capitalised: bool
    """The name is written as environment variables are."""


class Field(NamedTuple):
    """Holds a name, and the part of the text in which its value begins."""

    name: Name
    text: str
    start: int
    end: int
    is_delimited: bool
    """The value goes exactly to `end`. Otherwise each kind of value has its own way of ending."""
    certainty: Certainty
    quote_to_add: str = ""
    """A bare number in JSON needs these quotes once it has been replaced by a mask."""
    is_in_a_url: bool = False


_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-."
_LONGEST_NAME = 60
_REST_OF_NAME = re.compile(r"[\w-]{0,40}", re.ASCII)
_WORDS = re.compile(r"[A-Z]?[a-z\u00df-\u00ff]+|[A-Z]+(?![a-z])")

_QUOTE = r"""\\{0,7}["'`]"""
_LINE_BREAK = r"\r?\n|\\[nr]"
_COLOUR = r"(?:\x1b\[[\d;]{0,20}m[ ]?(?=[^ ]|$)){0,3}"
_FILLER = (
    r"is|was|be|ist|lautet|est|es|\u00e9|to|at|on|me|us|him|her|them|back|now|still|directly"
    r"|has|been|successfully|updated|changed|set|number|no\.?|nr\.?|\#"
)
_SEPARATOR = re.compile(
    rf"""{_COLOUR}(?P<closing>(?:{_QUOTE}|\]|\*\*){{0,3}})(?:
      (?P<entry>(?:[ ][\w-]+="[^"\n]{{0,40}}"){{0,3}}
        (?:[\s,]|\\[nr]){{1,40}}(?:{_QUOTE})?(?:value|text)(?:{_QUOTE})?\s*[:=]\s*)
    | (?P<comparison>[ ]*[=!]==?[ ]*)
    | (?P<assignment>[ \t]*(?::[ ][\w\[\]| ]{{1,24}}?[ ](?==[ ]))?(?::=|=>|=\??)[ \t]*)
    | (?P<colon>[ \t]*\.?[:\uff1a](?![/:])\**\s{{0,40}})
    | (?P<element>>\s{{0,40}})
    | (?P<comma>,\s{{0,40}})
    | (?P<sentence>(?:[ ](?:for|of|on)[ ][^\n.:]{{1,40}}?(?=[ ]is\b|:))?(?:(?:[ ](?:{_FILLER})(?![a-z]))+:?|:)[ ]?)
    | (?P<space>[ \t]*[|(\u2013\u2014][ \t]*|[ ]-[ ]|[ \t]+)
    ){_COLOUR}""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENING_QUOTE = re.compile(rf"(?:[bru]|f|@)?({_QUOTE}|[\u201c\u2018\u00ab])")
_CLOSING_QUOTES = {"\u201c": "\u201d", "\u2018": "\u2019", "\u00ab": "\u00bb"}
_NUMBER = re.compile(r"\d++(?![.eE\w])")
_YAML_BLOCK = re.compile(r"[>|][-+]?\r?\n[ ]+(?!-----)([^\r\n]+)")
_ALONE_TO_THE_END_OF_THE_LINE = re.compile(rf"\S{{1,200}}?[ \t]*(?:[ ]#|{_LINE_BREAK}|\Z)")
_ANY_STRING = rf"""{JSON_STRING}|'(?:[^'\\\n]++|\\.)*+'"""
_FLAT_COLLECTION = re.compile(rf"[\[{{](?:{_ANY_STRING}|[\s,:\w.+-]){{1,400}}+[\]}}]")
_ITEM = re.compile(rf"({_ANY_STRING})(\s*:)?")
_SCHEMA = re.compile(r"""["'](?:\$ref|description|title|type["']\s*:\s*["'](?:string|object|array))["']""")
_END_OF_A_PAIR = re.compile(rf"{_QUOTE}\s*[)\]]")

_HEADER = re.compile(
    r"""(?:[ \t]*\|)?[\w "'.-]{0,60}(?:([,;\t|])[\w "'.-]{0,60}(?:\1[\w "'.-]{0,60}){0,50})\r?\n"""
)
_RULE_BELOW_A_HEADER = re.compile(r"[-+|:= ]{3,}\r?\n")
_MOST_HEADER_CHARACTERS = 1000


@lru_cache(maxsize=4096)
def parse_name(written: str) -> Name:
    return Name(tuple(word.lower() for word in _WORDS.findall(written)), written.rpartition(" ")[2].isupper())


def name_around(text: str, start: int, end: int) -> tuple[Name, Span]:
    """Returns the name that has this part of the text in it. The word before it counts too, as in "API key"."""
    before = text[max(0, start - _LONGEST_NAME) : start]
    rest = before.rstrip(_NAME_CHARACTERS)
    start -= len(before) - len(rest)
    start += rest.endswith("\\")
    end = _REST_OF_NAME.match(text, end).end()  # type: ignore[union-attr]
    word_before = rest[len(rest[:-1].rstrip(string.ascii_letters)) :] if rest.endswith(" ") else ""
    return parse_name(word_before + text[start:end]), (start, end)


def fields_after_name(text: str, name: Name, span: Span, *, is_json: bool) -> Iterator[Field]:
    """Yields the values of the name at `span`. In JSON, only a name that ends a string has any."""
    start, end = span
    if is_json and not text.startswith(('"', ']"'), end):
        return
    if not is_json:
        yield from _cells_below(text, name, span)
    if not (separator := _SEPARATOR.match(text, end)):
        return
    before = text[max(0, start - 40) : start]
    at, name_quote = separator.end(), separator["closing"].strip("]*")
    if (certainty := _certainty(separator, before, text[start:end])) is None:
        return
    if (certainty is Certainty.CERTAIN or name_quote) and (collection := _FLAT_COLLECTION.match(text, at)):
        yield from _items(name, collection)
    elif opening := _OPENING_QUOTE.match(text, at):
        if (close := _closing_quote_place(text, opening, is_name_quoted=bool(name_quote))) is None:
            return
        if separator["comma"] and not _END_OF_A_PAIR.match(text, close):
            return
        if not separator["comma"]:
            certainty = Certainty.LIKELY if separator["space"] else Certainty.CERTAIN
        yield Field(name, text, opening.end(), close, True, certainty)
    elif block := _YAML_BLOCK.match(text, at):
        yield Field(name, text, *block.span(1), True, Certainty.CERTAIN)
    elif separator["comma"]:
        return
    elif name_quote in ('"', "'") and (number := _NUMBER.match(text, at)):
        yield Field(name, text, at, number.end(), True, Certainty.LIKELY, quote_to_add=name_quote)
    elif separator["element"]:
        if (close := text.find("</", at, at + 5000)) >= 0 and "<" not in text[at:close]:
            yield Field(name, text, at, at + len(text[at:close].rstrip()), True, certainty)
    elif not is_json:
        if separator["colon"] and "\n" in separator[0]:
            certainty = Certainty.DOUBTFUL
        yield Field(name, text, at, len(text), False, certainty, is_in_a_url=before.endswith(("?", "&")))


def _certainty(separator: re.Match[str], before: str, written_name: str) -> Certainty | None:
    """Returns None where the separator is only a part of some other syntax."""
    match separator.lastgroup:
        case "entry" | "assignment":
            return Certainty.CERTAIN
        case "element":
            return Certainty.CERTAIN if before.rstrip(_NAME_CHARACTERS + ":").endswith("<") else None
        case "comma":
            if not (separator["closing"] and before.rstrip("\\\"'`b# \n").endswith(("[", "("))):
                return None
            # A pair with a hyphen in its name is an HTTP header. Any other may be a list of two names.
            return Certainty.CERTAIN if "-" in written_name else Certainty.DOUBTFUL
        case "colon":
            indent = re.split(_LINE_BREAK, before)[-1]
            is_a_setting = not indent.strip(" \t-") and _ALONE_TO_THE_END_OF_THE_LINE.match(
                separator.string, separator.end()
            )
            return Certainty.CERTAIN if is_a_setting else Certainty.LIKELY
        case "space":
            return Certainty.LIKELY if written_name.startswith("--") else Certainty.DOUBTFUL
    return Certainty.LIKELY


def _closing_quote_place(text: str, opening: re.Match[str], *, is_name_quoted: bool) -> int | None:
    # In `input("Password: ") + x + "..."`, the quote after the name ends a string and begins none.
    if not is_name_quoted and text.startswith((" ", ")", ",", ";", "+ "), opening.end()):
        return None
    content = _quoted_content(opening[1]).match(text, opening.end())
    return content.end() if content else None


@lru_cache(maxsize=64)
def _quoted_content(quote: str) -> re.Pattern[str]:
    closing = re.escape(_CLOSING_QUOTES.get(quote, quote))
    return re.compile(rf"(?:(?!{closing})(?:\\.|[^\n\\])){{0,20000}}+(?={closing})")


def _items(name: Name, collection: re.Match[str]) -> Iterator[Field]:
    """Yields each text in a list or an object of plain values. A tool's schema only describes the field."""
    text = collection.string
    for item in () if _SCHEMA.search(collection[0]) else _ITEM.finditer(text, *collection.span()):
        if not item[2]:
            yield Field(name, text, item.start(1) + 1, item.end(1) - 1, True, Certainty.CERTAIN)


def _cells_below(text: str, name: Name, span: Span) -> Iterator[Field]:
    """Yields the cells of a column, if the name is in the header of a CSV or a Markdown table."""
    earliest = max(0, span[0] - _MOST_HEADER_CHARACTERS)
    line_start = text.rfind("\n", earliest, span[0]) + 1
    if line_start < earliest or not (header := _HEADER.match(text, line_start)):
        return
    delimiter, columns = header[1], header[0].count(header[1])
    line_above = text[max(0, line_start - _MOST_HEADER_CHARACTERS) : line_start][:-1].rpartition("\n")[2]
    rest_of_cell = text[span[1] : header.end()].partition(delimiter)[0].strip(" \"'\r\n")
    if line_above.count(delimiter) == columns or rest_of_cell.lower() not in ("", "number", "no"):
        return
    cell = rf'(?:[ ]*"[^"\n]*"[ ]*|[^{delimiter}\n]*+)'
    column = text.count(delimiter, line_start, span[0])
    row = re.compile(
        rf"(?:{cell}[{delimiter}]){{{column}}}({cell})(?:[{delimiter}]{cell}){{{columns - column}}}$\n?", re.M
    )
    rule = _RULE_BELOW_A_HEADER.match(text, header.end())
    at = (rule or header).end()
    while at < len(text) and (found := row.match(text, at)):
        value = found[1].strip(' "\r')
        start, at = found.start(1) + found[1].find(value), found.end()
        yield Field(name, text, start, start + len(value), True, Certainty.LIKELY)
