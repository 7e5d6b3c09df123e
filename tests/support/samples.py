"""Small inputs of our own."""

from tests.support.api import ROOT

SAMPLES = ROOT / "tests/samples"

PRIVATE = "my card number is 4111\n1111"
# This is a transcript as an evaluator gets it, with fields that a later release might add.
TRANSCRIPT = {
    "schema_version": "1",
    "session_id": "s1",
    "agent_id": "bot",
    "environment": "dev",
    "started_at": "2026-03-01T10:00:00Z",
    "ended_at": None,
    "unknown": 1,
    "events": [
        {"id": 1, "ts": "2026-03-01T10:00:00Z", "event_type": "note", "payload": {"text": PRIVATE}, "new": 1}
    ],
}
