"""Works out what a page says of a session with one evaluator, and above all why the session has no score."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.sessions import Session, Standing
from runscore_contracts.states import EvaluationState as State
from runscore_query.web import formats
from runscore_store.tables.evaluators import EvaluatorRow

_SCORE_COLUMNS = 6
_COLUMNS_OF_SEVERAL = 8
_WHY = {
    State.EVALUATING: "The evaluator has it now.",
    State.PAUSED: "It waits: the evaluator is paused.",
    State.FILTERED: "It is outside the evaluator's filters.",
    State.NOT_SAMPLED: "It is not in the evaluator's sample.",
    State.NO_EVALUATOR: "The evaluator is off: no scheduler has EVALUATOR_ENDPOINT.",
}


class Pill(NamedTuple):
    text: str
    style: str


class ScoreColumns(NamedTuple):
    """Holds one evaluator's columns in the grid."""

    evaluator: str
    keys: list[str]
    has_more: bool

    @property
    def column_count(self) -> int:
        return max(len(self.keys) + self.has_more, 1)

    def scores_without_a_column(self, scores: dict[str, Any]) -> list[tuple[str, Any]]:
        return [pair for pair in scores.items() if pair[0] not in self.keys]


def shown_evaluation(standing: Standing | None) -> Evaluation | None:
    """Returns the result whose scores are shown: the one that the filters count, or else the last that did not fail."""
    return (standing.matched or standing.last_done or standing.latest) if standing else None


def shown_scores(standing: Standing | None) -> dict[str, Any]:
    result = shown_evaluation(standing)
    return (result and result.scores) or {}


def score_columns_for(sessions: list[Session]) -> list[ScoreColumns]:
    """Each evaluator's commonest keys get a column each, in its own order. Its other keys share a last column."""
    pairs = [pair for session in sessions for pair in session.evaluators.items()]
    concerned = {name for name, standing in pairs if standing.state is not State.FILTERED}
    names = [name for name in dict(pairs) if name in concerned or not concerned]
    most = _SCORE_COLUMNS if len(names) < 2 else max(_COLUMNS_OF_SEVERAL // len(names), 2)
    found = []
    for name in names:
        keys = Counter(key for session in sessions for key in shown_scores(session.evaluators.get(name)))
        commonest = dict(keys.most_common(most))
        found.append(ScoreColumns(name, [key for key in keys if key in commonest], len(keys) > most))
    return found


def status_pill(session: Session, name: str | None = None) -> Pill:
    """Returns the status with the named evaluator, or else with all evaluators, where any failure shows."""
    standings = [one for its_name, one in session.evaluators.items() if name in (None, its_name)]
    state = standings[0].state if name and standings else session.evaluation_state
    if state is State.EVALUATED:
        status = next((one.latest.status for one in standings if one.latest and one.latest.error), "done")
        return Pill(status, status)
    if state is State.OPEN and (session.ended_at or session.is_history):
        return Pill("not scored", state)
    return Pill(state.replace("_", " "), state)


def reason_for_no_score(session: Session, name: str, enabled: Mapping[str, EvaluatorRow]) -> str:
    standing, evaluator = session.evaluators.get(name), enabled.get(name)
    if standing is None:
        return "It has no result from this evaluator, which is external, deleted or off."
    if standing.state is State.QUEUED:
        settle_secs = evaluator.settle_secs if evaluator else 0
        quiet = f"for {formats.format_span(settle_secs)} of quiet, " if settle_secs else ""
        return f"Waiting {quiet}for its turn, or for its next attempt."
    if standing.state in _WHY:
        return _WHY[standing.state]
    if standing.latest:
        return standing.latest.error or "The evaluator gave no scores."
    if session.is_history:
        return "It came as history, so it is scored only by a backfill or after a live event."
    if session.ended_at:
        return "It ended before this evaluator covered it, or its end came out of order."
    if evaluator and evaluator.inactivity_timeout_secs:
        return f"It has not ended yet, nor been quiet for {formats.format_span(evaluator.inactivity_timeout_secs)}."
    return "It has not ended yet."
