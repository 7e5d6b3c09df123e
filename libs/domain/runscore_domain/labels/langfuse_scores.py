"""Turns a score from Langfuse's SDK into the fields of a label."""

from typing import Any

_LABEL_FIELDS = {
    "sessionId": "session_id",
    "traceId": "trace_id",
    "name": "key",
    "value": "value",
    "comment": "comment",
}


def label_for_score(score: Any) -> Any:
    """A score of one observation labels the whole run. A score's faults are left for the label's checks."""
    if not isinstance(score, dict):
        return score
    label = {ours: score[theirs] for theirs, ours in _LABEL_FIELDS.items() if score.get(theirs) is not None}
    if score.get("dataType") == "BOOLEAN" and label.get("value") in (0, 1):
        label["value"] = bool(label["value"])
    return label
