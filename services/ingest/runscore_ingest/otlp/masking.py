"""Masks spans and logs as they arrive, so that what is held is masked too. Ids stay whole, or are hashed."""

from contextlib import suppress
from typing import Any

from runscore_domain.redaction.masking import Redactor
from runscore_ingest.otlp.attribute_meanings import Meaning, meaning_of_name
from runscore_ingest.otlp.span_identity import first_usable_id, without_json_quotes
from runscore_ingest.otlp.vocabularies import NAMES
from runscore_ingest.otlp.wire import OtlpExport

_NEVER_MASKED = {
    *NAMES.session,
    *NAMES.task_id,
    *NAMES.release,
    *NAMES.agent_name,
    *NAMES.model,
    *NAMES.tool_name,
    *NAMES.tool_call_id,
    *NAMES.response_id,
    *NAMES.kinds,
    "service.name",
    "service.version",
}
# Frameworks also put ids into the objects that hold tags.
_NEVER_MASKED_TAGS = {"session_id", "thread_id", "conversation_id", "task_id", "release"}


def mask_export(export: OtlpExport, redactor: Redactor) -> None:
    for span in (span for spans in export.traces.values() for span in spans.values()):
        span.name = redactor.masked_text(span.name)
        span.failure = span.failure and redactor.masked_text(span.failure)
        span.attributes = _masked_attributes(span.attributes, redactor)
        span.resource = _masked_attributes(span.resource, redactor)
        span.events = redactor.masked_value(span.events)


def _masked_attributes(attributes: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    return {
        redactor.masked_text(name): _masked_attribute_value(name, value, redactor)
        for name, value in attributes.items()
    }


def _masked_attribute_value(name: str, value: Any, redactor: Redactor) -> Any:
    tag = name.rpartition(".")[2] if name.startswith(NAMES.tag_prefixes) else None
    meaning = meaning_of_name(name)
    if name in NAMES.user or meaning is Meaning.USER:
        return redactor.masked_user_id(without_json_quotes(value))
    if (
        name in _NEVER_MASKED
        or (meaning is Meaning.SESSION and first_usable_id(value))
        or tag in _NEVER_MASKED_TAGS
    ):
        return value
    if name in NAMES.tags and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return redactor.masked_json_object(value, _NEVER_MASKED_TAGS)
    return redactor.masked_value(value, name)
