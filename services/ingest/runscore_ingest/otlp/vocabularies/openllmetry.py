"""Lists the attributes of OpenLLMetry, from Traceloop."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary, roles_by_value

_ASSOCIATION = "traceloop.association.properties."

ASSOCIATIONS = Vocabulary(
    session=(_ASSOCIATION + "session_id",), user=(_ASSOCIATION + "user_id",), tag_prefixes=(_ASSOCIATION,)
)

NAMES = Vocabulary(
    kinds={
        "traceloop.span.kind": roles_by_value(agent="agent workflow", tool="tool", other="task"),
        "llm.request.type": roles_by_value(model="chat completion", other="embedding rerank"),
    },
    session=(_ASSOCIATION + "thread_id",),
    agent_name=("traceloop.entity.name",),
    request_prefixes=("gen_ai.prompt.",),
    response_prefixes=("gen_ai.completion.",),
    tool_name=("traceloop.entity.name",),
    tool_call_id=(_ASSOCIATION + "lc_tool_call_id",),
    input=("traceloop.entity.input",),
    output=("traceloop.entity.output",),
)
