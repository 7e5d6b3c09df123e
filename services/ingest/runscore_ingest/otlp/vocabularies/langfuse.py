"""Lists the attributes of Langfuse's SDK."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

NAMES = Vocabulary(
    kinds={
        "langfuse.observation.type": roles_by_value(
            agent="agent",
            model="generation",
            tool="tool retriever",
            other="span event chain embedding evaluator guardrail",
        )
    },
    session=("langfuse.session.id",),
    user=("langfuse.user.id",),
    release=("langfuse.release",),
    tags=("langfuse.trace.metadata", "langfuse.trace.tags"),
    tag_prefixes=("langfuse.trace.metadata.",),
    model=("langfuse.observation.model.name",),
    input=("langfuse.observation.input", "langfuse.trace.input"),
    output=("langfuse.observation.output", "langfuse.trace.output"),
)
