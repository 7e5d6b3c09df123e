"""Two simulated reviewers, who are stricter than the reference evaluator and sometimes slip."""

import random
from typing import Any

from runscore_contracts.sessions import Session

SCORE = "helpfulness"

_LABELS = 120
_SLIPS = 0.04


def simulate_labels(sessions: list[Session]) -> list[dict[str, Any]]:
    """A reviewer passes a run that ended well with no error on the way. Every fifth run has both reviewers."""
    chance, labels = random.Random(11), []
    drawn = chance.sample(sorted(sessions, key=lambda one: one.session_id), min(_LABELS, len(sessions)))
    for place, session in enumerate(drawn):
        is_good = session.outcome == "success" and not session.error_count
        for reviewer in (1, 2) if place % 5 == 0 else (1 + place % 2,):
            passes = is_good != (chance.random() < _SLIPS)
            label = {"session_id": session.session_id, "key": SCORE, "value": passes, "random": True}
            comment = None if is_good or passes else "Simulated: a tool failed on the way."
            labels.append({**label, "author": f"simulated-reviewer-{reviewer}", "comment": comment})
    return labels
