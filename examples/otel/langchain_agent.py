"""A LangChain agent on a scripted model. It knows nothing of Runscore: see docs/how-to/opentelemetry.md."""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

USAGE = {
    "input_tokens": 100,
    "output_tokens": 10,
    "total_tokens": 110,
    "input_token_details": {"cache_read": 60},
}


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self


def find_order(order: int) -> str:
    """Look an order up."""
    return "It ships today and takes 12 days."


replies = [
    AIMessage(
        "", tool_calls=[{"name": "find_order", "args": {"order": 4821}, "id": "c1"}], usage_metadata=USAGE
    ),
    AIMessage("Order 4821 arrives in 12 days.", usage_metadata=USAGE),
]
agent = create_agent(ScriptedModel(messages=iter(replies)), [find_order], system_prompt="Help with orders.")
print(
    agent.invoke({"messages": [{"role": "user", "content": "Where is order 4821?"}]})["messages"][-1].content
)
