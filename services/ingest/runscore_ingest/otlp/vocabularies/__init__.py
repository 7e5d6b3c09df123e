"""Merges the attribute names of the tracing conventions. A span may use several, and the first listed wins."""

from runscore_ingest.otlp.vocabularies import adk, genai, langfuse, mastra, openinference, openllmetry, vercel
from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary

_OURS = Vocabulary(release=("runscore.release",), task_id=("runscore.task_id",))
_PYDANTIC_AI = Vocabulary(result=("final_result",), conversation=("pydantic_ai.all_messages",))
_DECORATORS = Vocabulary(marks_of_a_function=("langsmith.span.kind", "lmnr.span.type"))
_COMMON = Vocabulary(session=("session.id",), user=("user.id", "enduser.id"))

NAMES = Vocabulary.merged(
    _OURS,
    _COMMON,
    # A session that the user has named comes before the framework's own thread.
    openllmetry.ASSOCIATIONS,
    genai.NAMES,
    openinference.NAMES,
    openllmetry.NAMES,
    vercel.NAMES,
    adk.NAMES,
    langfuse.NAMES,
    mastra.NAMES,
    _PYDANTIC_AI,
    _DECORATORS,
)
