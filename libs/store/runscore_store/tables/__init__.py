"""The schema. A test holds the migrations against it."""

from runscore_store.tables.access import AlertRow, DashboardRow, KeyRow, SignInRow, WebhookRow
from runscore_store.tables.results import EvaluationRow, ScoreRow, StaleDayRow, TallyRow
from runscore_store.tables.runs import EventRow, FacetRow, SessionRow, SpanRow, TraceRow
from runscore_store.tables.work import BackfillItemRow, BackfillRow, EvaluatorRow, JobRow

__all__ = [
    "AlertRow",
    "BackfillItemRow",
    "BackfillRow",
    "DashboardRow",
    "EvaluationRow",
    "EvaluatorRow",
    "EventRow",
    "FacetRow",
    "JobRow",
    "KeyRow",
    "ScoreRow",
    "SessionRow",
    "SignInRow",
    "SpanRow",
    "StaleDayRow",
    "TallyRow",
    "TraceRow",
    "WebhookRow",
]
