"""Tells a file's format from its content."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from runscore.importers import peers
from runscore.importers.formats import Format, UnreadableFileError
from runscore.importers.transcripts.chats import CHATS
from runscore.importers.transcripts.claude_code import CLAUDE_CODE
from runscore.importers.transcripts.codex import CODEX
from runscore.importers.transcripts.gemini_cli import GEMINI_CLI
from runscore.importers.transcripts.json_files import first_object_in, open_decompressed
from runscore.importers.transcripts.opencode_stores import OPENCODE_DATABASE, OPENCODE_FILE

# A file has the first format that claims it, so the formats with the loosest marks come last.
FORMATS = [
    *peers.FORMATS,
    CLAUDE_CODE,
    CODEX,
    GEMINI_CLI,
    OPENCODE_FILE,
    OPENCODE_DATABASE,
    CHATS,
]

_START_BYTES = 64 * 1024
_FIELDS_OF_AN_EVENT = frozenset(("timestamp", "session_id", "agent_id", "type"))


class OwnFormatError(UnreadableFileError):
    """The file needs no importing."""


def find_format(path: Path) -> Format | None:
    with open_decompressed(path) as file:
        start = file.read(_START_BYTES)
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UnreadableFileError("it is in UTF-16; save the file as UTF-8")
    first = first_object_in(start)
    if first.keys() >= _FIELDS_OF_AN_EVENT or not first.keys().isdisjoint(("resourceSpans", "resourceLogs")):
        raise OwnFormatError("it holds events or OTLP, which `runscore send` takes")
    return next((one for one in FORMATS if one.is_start_of_one(start)), None)
