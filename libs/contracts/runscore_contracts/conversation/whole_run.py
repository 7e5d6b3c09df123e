"""Reads a whole run's conversation, with its question and its answer."""

from collections.abc import Collection, Sequence

from runscore_contracts.conversation.reader import ConversationReader, Payloads
from runscore_contracts.conversation.steps import EventMark, pair_events_into_steps
from runscore_contracts.conversation.turn_reading import turn_spoken_by
from runscore_contracts.conversation.turns import TITLE_PURPOSE, Conversation, ToolCall, Turn
from runscore_contracts.summaries import value_as_text

# Some frameworks have the model give its answer as the input of one of these tools.
_ANSWERING_TOOLS = ("final_answer", "final_result")


def read_conversation(marks: Sequence[EventMark], payloads: Payloads, leads: Collection[str]) -> Conversation:
    """`leads` are the agents that speak to the user."""
    responses = (payloads[mark.id] for mark in marks if mark.event_type == "model_response")
    # A run that does nothing but write a title has that as its answer.
    reader = ConversationReader(
        reads_title_calls=all(one.get("purpose") == TITLE_PURPOSE for one in responses)
    )
    for step in pair_events_into_steps(marks):
        reader.read_step(step, payloads)
    order = {mark.id: place for place, mark in enumerate(marks)}
    ends = [
        turn_spoken_by("assistant", payloads[one.id].get("summary"), one)
        for one in marks
        if one.event_type == "agent_end"
    ]
    everyone = {mark.agent_id for mark in marks}
    # An agent that only runs others, and never calls a model, answers with their words.
    calls_a_model = any(mark.event_type.startswith("model_") for mark in marks if mark.agent_id in leads)
    answer = _final_answer_turn(reader, ends, order, leads)
    if not (answer or calls_a_model):
        answer = _final_answer_turn(reader, ends, order, everyone)
    prompts = {mark.id for mark in marks if mark.event_type in ("agent_start", "model_request")}
    questions = filter(_is_user_question, reader.turns)
    asked = [turn for turn in questions if turn.agent_id in leads and turn.event_id in prompts]
    reactions = [answer.event_id, *(call.event_id for call in reader.tool_calls)] if answer else []
    if asked and all(order[event_id] < order[asked[-1].event_id] for event_id in reactions):
        # Nothing came of the last question, and an earlier one's answer is not its answer.
        answer = None
    return Conversation(
        question=_opening_question_text(reader.turns),
        turns=reader.turns,
        tool_calls=[call for call in reader.tool_calls if call.name not in _ANSWERING_TOOLS],
        answer=answer.text.strip() if answer else "",
        answer_event_id=answer.event_id if answer else None,
    )


def _is_user_question(turn: Turn) -> bool:
    return turn.role == "user" and bool(turn.text.strip()) and not turn.is_history


def _opening_question_text(turns: list[Turn]) -> str:
    """Returns the user's last words in the first event that has any. Earlier words in that event give context."""
    asked = list(filter(_is_user_question, turns))
    return [turn for turn in asked if turn.event_id == asked[0].event_id][-1].text.strip() if asked else ""


def _final_answer_turn(
    reader: ConversationReader, ends: list[Turn], order: dict[int, int], agents: Collection[str]
) -> Turn | None:
    """Returns the model's last words, unless the agent went on after them and then summed up."""
    spoken_by_models = [turn for turn in reader.turns if turn.role == "assistant" and not turn.is_history]
    own = [turn for turn in spoken_by_models if turn.agent_id in agents]
    replies = [turn for turn in own if turn.text.strip()]
    calls = [*(call for turn in own for call in turn.tool_calls), *reader.tool_calls]
    calls = [call for call in calls if call.agent_id in agents]
    given = [*(end for end in ends if end.agent_id in agents), *map(_answer_given_through_tool, calls)]
    summaries = (turn for turn in given if turn and turn.text.strip())
    summary = max(summaries, key=lambda turn: order[turn.event_id], default=None)
    if not (summary and replies):
        return summary or (replies[-1] if replies else None)
    last = order[replies[-1].event_id]
    if order[summary.event_id] < last:
        return replies[-1]
    if repeated := [turn for turn in spoken_by_models if turn.text.strip() == summary.text.strip()]:
        return repeated[-1]
    return summary if any(order[call.event_id] >= last for call in calls) else replies[-1]


def _answer_given_through_tool(call: ToolCall) -> Turn | None:
    if call.name not in _ANSWERING_TOOLS:
        return None
    has_one_field = isinstance(call.input, dict) and len(call.input) == 1
    words = next(iter(call.input.values())) if has_one_field else call.input
    return Turn("assistant", value_as_text(words), call.agent_id, call.event_id)
