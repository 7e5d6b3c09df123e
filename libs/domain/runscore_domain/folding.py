"""Leaves out of each model request what its agent's previous request had."""

from dataclasses import dataclass, field

import msgspec

from runscore_contracts.conversation.history import MODELS_ROLES, new_messages
from runscore_domain import repeats
from runscore_domain.repeats import Parts

_KEPT_UNTIL_CHANGED = ("system", "tools")
_MODELS_ROLES = {b'"%s"' % role.encode() for role in MODELS_ROLES}


@dataclass
class _PreviousRequest:
    fields: dict[str, bytes] = field(default_factory=dict)
    messages: list[bytes] = field(default_factory=list)
    was_answered: bool = False


def _is_model_message(message: bytes) -> bool:
    role = repeats.decode_fields(message).get("role", b"") if message.startswith(b"{") else b""
    return bytes(role) in _MODELS_ROLES


class RequestFolder:
    """The folder must be given a session's events in the order of the transcript."""

    def __init__(self) -> None:
        self._previous: dict[str, _PreviousRequest] = {}

    def folded_payload(
        self, event_type: str, agent_id: str, stored: bytes, parts: Parts, *, is_error: bool
    ) -> bytes:
        if event_type == "model_response" and not is_error and agent_id in self._previous:
            self._previous[agent_id].was_answered = True
        return self._fold_request(agent_id, stored, parts) if event_type == "model_request" else stored

    def _fold_request(self, agent_id: str, stored: bytes, parts: Parts) -> bytes:
        fields, messages = repeats.request_fields_and_messages(stored, parts)
        previous = self._previous.get(agent_id, _PreviousRequest())
        self._previous[agent_id] = _PreviousRequest(fields, messages or [])

        kept = {
            name: value
            for name, value in fields.items()
            if name not in _KEPT_UNTIL_CHANGED or value != previous.fields.get(name)
        }
        if messages is not None:
            new = new_messages(
                previous.messages, messages, _is_model_message, was_answered=previous.was_answered, key=bytes
            )
            kept["messages"] = b"[%s]" % b",".join(new)
            kept["omitted_messages"] = b"%d" % (len(messages) - len(new))
        return msgspec.json.encode({name: msgspec.Raw(value) for name, value in kept.items()})
