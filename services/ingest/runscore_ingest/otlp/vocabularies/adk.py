"""Lists the attributes that Google's Agent Development Kit adds to the GenAI conventions."""

from runscore_ingest.otlp.vocabularies.vocabulary import Vocabulary

NAMES = Vocabulary(
    session=("gcp.vertex.agent.session_id",),
    request=("gcp.vertex.agent.llm_request",),
    response=("gcp.vertex.agent.llm_response",),
    tool_input=("gcp.vertex.agent.tool_call_args",),
    tool_output=("gcp.vertex.agent.tool_response",),
)
