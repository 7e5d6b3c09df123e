"""Names the ways in which a traced run can lack its content, each with its cause and its cure."""

from typing import NamedTuple


class ContentGap(NamedTuple):
    label: str
    cause: str
    cure: str


NO_WORDS = ContentGap(
    "no words",
    "model calls were traced without their messages",
    "Turn on the instrumentation's capture of content (often OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT),"
    " and export its logs too.",
)
ATTRIBUTES_DROPPED = ContentGap(
    "cut",
    "the sender dropped attributes, so words or tokens may be missing",
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the agent.",
)
NO_MODEL_CALLS = ContentGap(
    "no model calls",
    "the run was traced without any model call",
    "Instrument the model's client too, with openinference-instrumentation-openai for example.",
)
