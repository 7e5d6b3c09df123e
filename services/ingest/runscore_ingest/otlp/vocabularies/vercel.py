"""Lists the attributes of the Vercel AI SDK."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

_METADATA = "ai.telemetry.metadata."
# Version 7 has a runtime context in place of the metadata.
_CONTEXT = "ai.settings.context."

NAMES = Vocabulary(
    kinds={
        "ai.operationId": roles_by_value(
            agent="ai.generateText ai.streamText ai.generateObject ai.streamObject",
            model="ai.generateText.doGenerate ai.streamText.doStream"
            " ai.generateObject.doGenerate ai.streamObject.doStream",
            tool="ai.toolCall",
            other="ai.embed ai.embed.doEmbed ai.embedMany ai.embedMany.doEmbed",
        )
    },
    session=(_METADATA + "sessionId", _CONTEXT + "sessionId"),
    user=(_METADATA + "userId", _CONTEXT + "userId"),
    tag_prefixes=(_METADATA, _CONTEXT),
    agent_name=("ai.telemetry.functionId",),
    model=("ai.response.model", "ai.model.id"),
    provider=("ai.model.provider",),
    request=("ai.prompt.messages", "ai.prompt"),
    response=("ai.response.text", "ai.response.object"),
    response_tool_calls=("ai.response.toolCalls",),
    reasoning=("ai.response.reasoning",),
    tools=("ai.prompt.tools",),
    response_id=("ai.response.id",),
    stop_reason=("ai.response.finishReason",),
    tool_name=("ai.toolCall.name",),
    tool_call_id=("ai.toolCall.id",),
    tool_input=("ai.toolCall.args",),
    tool_output=("ai.toolCall.result",),
)
