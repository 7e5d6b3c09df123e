"""The routes for evaluators, their evaluations, backfills and people's labels."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from runscore.api.connection import Connection
from runscore.api.encoding import item_path, read_as
from runscore.api.keywords import id_and_keywords_from, keywords_from
from runscore.api.listing import Listing
from runscore.api.runs import session_path
from runscore_contracts.backfills import Backfill, BackfillCount, BackfillList
from runscore_contracts.evaluations import (
    Evaluation,
    EvaluationPage,
    EvaluationReceipt,
    Job,
    JobPage,
    NewEvaluation,
    Queued,
    StoredEvaluation,
)
from runscore_contracts.evaluators import (
    Evaluator,
    EvaluatorChange,
    EvaluatorDetail,
    EvaluatorList,
    NewEvaluator,
    Trial,
    TrialRequest,
)
from runscore_contracts.label_values import ValueSort
from runscore_contracts.labels import Label, LabelPage, LabelReceipt, NewLabel
from runscore_contracts.queries.changes import ReEvaluation
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import LabelDeletion, LabelQuery
from runscore_contracts.queries.lists import EvaluationQuery, JobQuery
from runscore_contracts.sessions import Deleted
from runscore_contracts.status import Status

_TRIAL_SECS = 900


def _evaluator_path(name: str) -> str:
    return item_path("/evaluators", name, "evaluator")


def _backfill_path(backfill_id: UUID | str) -> str:
    return item_path("/backfills", backfill_id, "backfill")


class ScoringRoutes(Connection):
    def status(self) -> Status:
        """Returns the state of the broker, the backlog, the background work and the evaluators."""
        return self._call("GET", "/status", Status)

    def evaluators(self) -> list[Evaluator]:
        return self._call("GET", "/evaluators", EvaluatorList).evaluators

    def evaluator(self, name: str) -> EvaluatorDetail:
        return self._call("GET", _evaluator_path(name), EvaluatorDetail)

    @keywords_from(NewEvaluator)
    def add_evaluator(self, **fields: Any) -> EvaluatorDetail:
        """The new evaluator scores the sessions that end from now on."""
        return self._call("POST", "/evaluators", EvaluatorDetail, body=fields)

    @id_and_keywords_from(EvaluatorChange)
    def change_evaluator(self, name: str, /, **fields: Any) -> EvaluatorDetail:
        """What is left out stays as it is, and None takes away a token, a judge or a limit."""
        return self._call("PATCH", _evaluator_path(name), EvaluatorDetail, body=fields)

    def delete_evaluator(self, name: str) -> Deleted:
        """The evaluator's jobs go with it, and its results stay."""
        return self._call("DELETE", _evaluator_path(name), Deleted)

    @keywords_from(TrialRequest)
    def try_evaluator(self, **fields: Any) -> Trial:
        """Sends a few sessions to an evaluator, saved or not, and stores nothing."""
        return self._call("POST", "/evaluators/try", Trial, body=fields, timeout=_TRIAL_SECS)

    @keywords_from(EvaluationQuery)
    def evaluations(self, **query: Any) -> Listing[EvaluationPage, Evaluation]:
        """Lists evaluations, the most recently completed first."""
        return self._list("/evaluations", query, EvaluationPage, "evaluations", Evaluation)

    @keywords_from(NewEvaluation)
    def add_evaluation(self, **fields: Any) -> Evaluation | StoredEvaluation:
        """Stores a result that was made elsewhere. A key without `evaluations:read` gets back only its ids."""
        stored = self._call("POST", "/evaluations", dict[str, Any], body=fields)
        return read_as(Evaluation, stored) if "status" in stored else read_as(StoredEvaluation, stored)

    def add_evaluations(self, evaluations: Iterable[NewEvaluation | Mapping[str, Any]]) -> EvaluationReceipt:
        """Stores up to 5,000 results, of 4 MiB together, in one request. The receipt names those that were refused."""
        return self._call("POST", "/evaluations", EvaluationReceipt, body={"evaluations": list(evaluations)})

    def evaluated_environments(self) -> list[str]:
        return self._call("GET", "/evaluations/environments", list[str])

    def score_keys(self) -> list[str]:
        """Returns the keys that have had a numeric score."""
        return self._call("GET", "/evaluations/score_keys", list[str])

    def metric_keys(self) -> list[str]:
        """Returns an empty list, because in Runscore every number is a score."""
        return self._call("GET", "/evaluations/metric_keys", list[str])

    @keywords_from(JobQuery)
    def jobs(self, **query: Any) -> Listing[JobPage, Job]:
        """Lists the evaluations in flight, oldest first."""
        return self._list("/evaluation-jobs", query, JobPage, "jobs", Job)

    @id_and_keywords_from(ReEvaluation)
    def re_evaluate(self, session_id: str, /, **query: Any) -> Queued:
        """Queues an evaluation of the session as it stands. Earlier results are kept."""
        return self._call("POST", f"{session_path(session_id)}/re-evaluate", Queued, query)

    @keywords_from(SessionFilter)
    def estimate_backfill(self, **filters: Any) -> BackfillCount:
        """Counts what `start_backfill` would score, and starts nothing."""
        return self._call("POST", "/backfills", BackfillCount, body={**filters, "dry_run": True})

    @keywords_from(SessionFilter)
    def start_backfill(self, **filters: Any) -> Backfill:
        """Scores every matching session again, behind the live ones."""
        return self._call("POST", "/backfills", Backfill, body=filters)

    def backfills(self) -> list[Backfill]:
        """Returns the running backfills, and then the latest others: 50 at most."""
        return self._call("GET", "/backfills", BackfillList).backfills

    def backfill(self, backfill_id: UUID | str) -> Backfill:
        return self._call("GET", _backfill_path(backfill_id), Backfill)

    def cancel_backfill(self, backfill_id: UUID | str) -> Backfill:
        return self._call("POST", f"{_backfill_path(backfill_id)}/cancel", Backfill)

    def resume_backfill(self, backfill_id: UUID | str) -> Backfill:
        return self._call("POST", f"{_backfill_path(backfill_id)}/resume", Backfill)

    @keywords_from(LabelQuery)
    def labels(self, **query: Any) -> Listing[LabelPage, Label]:
        """Lists labels, oldest first."""
        return self._list("/labels", query, LabelPage, "labels", Label)

    def add_labels(
        self,
        labels: Iterable[NewLabel | Mapping[str, Any]],
        *,
        check_sessions: bool = False,
        check_replaced: bool = False,
        dry_run: bool = False,
        sorts_in_import: Mapping[str, Mapping[ValueSort, int]] | None = None,
    ) -> LabelReceipt:
        """Stores labels in one request. A dry run gives the same receipt, and stores nothing.

        The two checks add to the receipt the sessions not yet stored, and the stored labels that were replaced.
        """
        query = {"check_sessions": check_sessions, "check_replaced": check_replaced, "dry_run": dry_run}
        body = {"labels": list(labels), "sorts_in_import": sorts_in_import or {}}
        return self._call("POST", "/labels", LabelReceipt, query, body)

    @keywords_from(LabelDeletion)
    def delete_labels(self, **query: Any) -> Deleted:
        return self._call("DELETE", "/labels", Deleted, query)
