"""A Pydantic AI agent on a scripted model. It knows nothing of Runscore: see docs/how-to/opentelemetry.md."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

USAGE = RequestUsage(input_tokens=100, cache_read_tokens=60, output_tokens=10)


def plan(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("ask_warehouse", {"order": 4821})], usage=USAGE)
    return ModelResponse([TextPart("Order 4821 arrives in 12 days.")], usage=USAGE)


def look_up(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    return ModelResponse([TextPart("It ships today and takes 12 days.")], usage=USAGE)


Agent.instrument_all()
warehouse = Agent(FunctionModel(look_up), name="warehouse")
support = Agent(FunctionModel(plan), name="support", instructions="Help with orders.")


@support.tool_plain
async def ask_warehouse(order: int) -> str:
    return (await warehouse.run(f"When does order {order} ship?")).output


print(support.run_sync("Where is order 4821?").output)
