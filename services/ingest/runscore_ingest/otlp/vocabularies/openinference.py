"""Lists the attributes of OpenInference, from Arize."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

NAMES = Vocabulary(
    kinds={
        "openinference.span.kind": roles_by_value(
            agent="AGENT",
            model="LLM",
            tool="TOOL RETRIEVER",
            other="CHAIN EMBEDDING RERANKER GUARDRAIL EVALUATOR PROMPT",
        )
    },
    tags=("metadata", "tag.tags"),
    agent_name=("agent.name",),
    model=("llm.model_name", "embedding.model_name"),
    provider=("llm.provider",),
    request_prefixes=("llm.input_messages.",),
    response_prefixes=("llm.output_messages.",),
    stop_reason=("llm.finish_reason",),
    tool_name=("tool.name",),
    tool_call_id=("tool.id",),
    input=("input.value",),
    output=("output.value",),
)

DOCUMENTS_PREFIX = "retrieval.documents."
