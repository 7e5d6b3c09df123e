"""Lists what Mastra adds to the GenAI conventions."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

NAMES = Vocabulary(
    # A step holds one model call, and has the reply that the call's own span lacks.
    kinds={"mastra.span.type": roles_by_value(model="model_step")},
    user=("mastra.metadata.userId", "mastra.metadata.resourceId"),
)
