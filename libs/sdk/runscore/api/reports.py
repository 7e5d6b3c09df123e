"""The routes that sum sessions up, and those for the measures and dashboards that they are read by."""

from typing import Any
from uuid import UUID

from runscore.api.connection import Connection
from runscore.api.encoding import item_path
from runscore.api.keywords import id_and_keywords_from, keywords_from
from runscore.api.listing import Listing
from runscore_contracts.alerts import Alert, AlertList
from runscore_contracts.analysis import Aggregate
from runscore_contracts.causes import Breakdown, Explanation, FailureGroup, FailurePage, Spend, StateChange
from runscore_contracts.comparisons import Comparison
from runscore_contracts.dashboards import Dashboard, DashboardList, DashboardRequest
from runscore_contracts.labels import Agreement, Check
from runscore_contracts.measures import ListedMeasure, MeasureChange, MeasureList, MeasureReplacement
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import AgreementQuery
from runscore_contracts.queries.reports import (
    AggregateQuery,
    BreakdownQuery,
    CompareQuery,
    ExplainQuery,
    FailureQuery,
)


def _measure_path(name: str) -> str:
    """The route takes the rest of the path as the name, so the slash of `policy/tone` stays a slash."""
    path = item_path("/measures", name, "measure")
    return path if {".", ".."} & set(name.split("/")) else path.replace("%2F", "/")


def _dashboard_path(dashboard_id: UUID | str) -> str:
    return item_path("/dashboards", dashboard_id, "dashboard")


class ReportRoutes(Connection):
    @keywords_from(AggregateQuery)
    def aggregate(self, **query: Any) -> Aggregate:
        """Returns exact statistics and a timeline over every matching evaluation."""
        return self._call("GET", "/evaluations/aggregate", Aggregate, query)

    @keywords_from(CompareQuery)
    def compare(self, **query: Any) -> Comparison:
        """Returns, for each score, the candidate's mean less the baseline's, with an interval and a verdict."""
        return self._call("GET", "/evaluations/compare", Comparison, query)

    @keywords_from(BreakdownQuery)
    def breakdown(self, **query: Any) -> Breakdown:
        """Groups the matching sessions by a dimension, the largest group first."""
        return self._call("GET", "/breakdown", Breakdown, query)

    @keywords_from(ExplainQuery)
    def explain(self, **query: Any) -> Explanation:
        """Returns what goes with a worse measure, or with its change between two sides."""
        return self._call("GET", "/explain", Explanation, query)

    @keywords_from(SessionFilter)
    def spend(self, **query: Any) -> Spend:
        """Returns what the matching sessions cost and how long they took, scored or not."""
        return self._call("GET", "/spend", Spend, query)

    @keywords_from(FailureQuery)
    def failures(self, **query: Any) -> Listing[FailurePage, FailureGroup]:
        """Lists the failure groups of the matching sessions, the largest first."""
        return self._list("/failures", query, FailurePage, "groups", FailureGroup)

    @id_and_keywords_from(StateChange)
    def change_failure(self, group_id: str, /, **fields: Any) -> StateChange:
        """Resolves, mutes or reopens a failure group."""
        return self._call("PATCH", item_path("/failures", group_id, "failure"), StateChange, body=fields)

    @keywords_from(AgreementQuery)
    def agreement(self, **query: Any) -> Agreement:
        """Returns how well a score agrees with labels, and the rate that people would have given."""
        return self._call("GET", "/agreement", Agreement, query)

    @keywords_from(Check)
    def save_agreement(self, **fields: Any) -> Check:
        """Saves which label and thresholds a score is held against, on dashboards and by default."""
        return self._call("PUT", "/agreement", Check, body=fields)

    def measures(self) -> list[ListedMeasure]:
        """Returns every measure that has a value or a definition."""
        return self._call("GET", "/measures", MeasureList).measures

    @id_and_keywords_from(MeasureReplacement)
    def define_measure(self, name: str, /, **fields: Any) -> ListedMeasure:
        """Replaces what people have set for the measure. With no keyword, it clears that."""
        return self._call("PUT", _measure_path(name), ListedMeasure, body=fields)

    @id_and_keywords_from(MeasureChange)
    def change_measure(self, name: str, /, **fields: Any) -> ListedMeasure:
        """What is left out stays as it is, and None clears a field."""
        return self._call("PATCH", _measure_path(name), ListedMeasure, body=fields)

    def dashboards(self) -> list[Dashboard]:
        return self._call("GET", "/dashboards", DashboardList).dashboards

    def dashboard(self, dashboard_id: UUID | str) -> Dashboard:
        return self._call("GET", _dashboard_path(dashboard_id), Dashboard)

    @keywords_from(DashboardRequest)
    def create_dashboard(self, **fields: Any) -> Dashboard:
        return self._call("POST", "/dashboards", Dashboard, body=fields)

    @id_and_keywords_from(DashboardRequest)
    def replace_dashboard(self, dashboard_id: UUID | str, /, **fields: Any) -> Dashboard:
        return self._call("PUT", _dashboard_path(dashboard_id), Dashboard, body=fields)

    def delete_dashboard(self, dashboard_id: UUID | str) -> Dashboard:
        """Returns the dashboard as it was."""
        return self._call("DELETE", _dashboard_path(dashboard_id), Dashboard)

    def alerts(self) -> list[Alert]:
        """Returns the alerts that are on now."""
        return self._call("GET", "/alerts", AlertList).alerts
