"""The sessions in view, and which of their results count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

from runscore_contracts import measures
from runscore_contracts.dimensions import ALL_OF, Source, dimension_names_from
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.queries.base import write_url
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.syntax import (
    Grouping,
    ScoreRange,
    parse_score_ranges,
    write_pair,
    write_score_range,
)
from runscore_contracts.states import EvaluationStatus
from runscore_store.database.scope import Scope
from runscore_store.slicing.catalogue import Catalogue
from runscore_store.tables.evaluators import EvaluatorRow

RESULT_DIMENSIONS = [name for name in dimension_names_from(Source.EVALUATION) if name != "evaluator"]
"""The dimensions that ask something of a result. Naming an evaluator does not, so it leaves no session out."""
_RESULT_TESTS = ("status", "category", "also_scored_by", *RESULT_DIMENSIONS)


class VersionSpan(NamedTuple):
    """When an evaluator first and last answered with one version."""

    evaluator: str
    version: str | None
    first: datetime
    last: datetime


@dataclass(frozen=True)
class Slice:
    """A figure is computed from a slice, and its link is that slice's `url`, so the two cannot disagree."""

    scope: Scope
    filter: SessionFilter
    """Each of its names is one whole name, and no list with commas."""
    catalogue: Catalogue
    searched_ids: Sequence[str] = ()
    """The terms of its search that are sessions' ids."""
    version_spans: Sequence[VersionSpan] = ()
    """A failure states no version. Where the newest result of a version counts, these give it one."""

    @property
    def literal_keys(self) -> list[str]:
        """The keys of `default` that hide another measure of the same name here."""
        return self.catalogue.literal_keys if self.counts_results_by(DEFAULT_EVALUATOR) else []

    @property
    def evaluators(self) -> list[EvaluatorRow]:
        """The evaluators that a session's state is about. One that is off counts only if named, or if all are.

        An external evaluator is not enabled, and counts all the same.
        """
        every = self.catalogue.evaluators
        if self.filter.evaluator:
            return [one for one in every if one.name in self.filter.evaluator]
        are_all_off = not any(one.enabled for one in every)
        return [one for one in every if one.enabled or one.is_external or are_all_off]

    @property
    def unknown_evaluators(self) -> list[str]:
        """The evaluators that it names, and that neither exist nor have left a result."""
        known = {*(one.name for one in self.catalogue.evaluators), *self.catalogue.evaluators_with_results}
        return [name for name in self.filter.evaluator if name not in known]

    def counts_results_by(self, evaluator: str) -> bool:
        return not self.filter.evaluator or evaluator in self.filter.evaluator

    def evaluator_of(self, measure: str) -> str | None:
        """Returns the evaluator whose score the measure is, or None for a fact of the run or a label."""
        if measures.needs_no_evaluator(measure) and measure not in self.catalogue.literal_keys:
            return None
        return measures.evaluator_of_measure(measure, self.literal_keys)

    @cached_property
    def wanted_score_ranges(self) -> list[ScoreRange]:
        """The filter's ranges of evaluators' scores."""
        return [one for one in parse_score_ranges(self.filter.score_filters) if self.evaluator_of(one.key)]

    @cached_property
    def wanted_run_ranges(self) -> list[ScoreRange]:
        """The filter's ranges of run facts and labels, which a session has with no result."""
        return [
            one
            for one in parse_score_ranges(self.filter.score_filters)
            if one not in self.wanted_score_ranges
        ]

    @property
    def tests_results(self) -> bool:
        """Whether it asks for a status, a version or a score."""
        asked = (getattr(self.filter, name) for name in _RESULT_TESTS)
        return any(asked) or bool(self.wanted_score_ranges)

    @property
    def needs_a_result(self) -> bool:
        """Whether a session with no result that counts is left out."""
        is_timed = bool(self.filter.evaluated_from or self.filter.evaluated_to)
        return self.tests_results or is_timed or self.filter.evaluated not in (None, "not_yet")

    @property
    def counts_only_the_latest(self) -> bool:
        """Otherwise a result that a later one has superseded may count."""
        if self.filter.evaluated == "newest":
            return not (self.filter.evaluator_version or self.filter.evaluated_to)
        return self.filter.evaluated != "any"

    def with_filters(self, **fields: Any) -> Self:
        """Returns the slice with these filters in place of its own of the same names."""
        return replace(self, filter=self.filter.model_copy(update=fields))

    def _with_entry(self, parameter: str, entry: str) -> Self:
        return self.with_filters(**{parameter: [*getattr(self.filter, parameter), entry]})

    def _with_only(self, by: Grouping, value: str) -> Self:
        others = by.others_among(getattr(self.filter, by.parameter))
        return self.with_filters(**{by.parameter: [*others, by.filter_value(value)]})

    @property
    def _counts_every_latest_result(self) -> bool:
        """Only then does a filter on results leave out sessions without changing which results count in the rest."""
        is_timed = self.filter.evaluated_from or self.filter.evaluated_to
        return self.counts_only_the_latest and not (self.tests_results or is_timed or self.filter.evaluator)

    def in_group(self, by: Grouping, value: str | None) -> Self:
        """Narrows it to the sessions that have this value of a grouping, or that have none."""
        if value is None:
            return self._with_entry("without", str(by))
        if by.parameter in ALL_OF and getattr(self.filter, by.parameter):
            return self._with_entry(ALL_OF[by.parameter], value)
        is_shared = bool(by.evaluator) and len(self.catalogue.evaluators_with_results) > 1
        if by.is_of_results and (is_shared or not self._counts_every_latest_result):
            return self._with_entry("with_value", write_pair(str(by), value))
        return self._with_only(by, value)

    def with_tool(self, tool: str) -> Self:
        return self.in_group(Grouping("tool"), tool)

    def without_tool(self, tool: str) -> Self:
        return self._with_entry("without_tool", tool)

    def having(self, measure: str) -> Self:
        """Narrows it to the sessions that have a value of the measure."""
        if self.evaluator_of(measure) and not self._counts_every_latest_result:
            return self._with_entry("with_measure", measure)
        return self.in_range(measure)

    def in_range(self, measure: str, low: object = "", high: object = "") -> Self:
        """Narrows it to the results that have the score in a range; or, for another measure, to such sessions."""
        return self._by_its_evaluator(measure)._with_entry(
            "score_filters", write_score_range(measure, low, high)
        )

    def in_category(self, key: str, value: str) -> Self:
        """Narrows it to the results that have this text score."""
        return self._by_its_evaluator(key)._with_only(Grouping("category", key), value)

    def _by_its_evaluator(self, measure: str) -> Self:
        """A filter on a score alone keeps only its evaluator's results, but not beside names or other scores."""
        evaluator = self.evaluator_of(measure)
        keeps_others = self.filter.evaluator or self.wanted_score_ranges or self.filter.category
        return self.with_filters(evaluator=[evaluator]) if evaluator and keeps_others else self

    def with_status(self, status: str) -> Self:
        return self.with_filters(status=[EvaluationStatus(status)])

    def only_failed(self) -> Self:
        """Narrows it to the results that failed. The slice must count some."""
        counted = self.filter.status or list(EvaluationStatus)
        return self.with_filters(status=[one for one in counted if one != EvaluationStatus.DONE])

    def including_unscored(self) -> Self:
        """Widens a slice of results to the runs that it is about, scored or not, unless it picks among results.

        In place of the time at which a result was completed, a run has that of its last event.
        """
        picks_results = self.tests_results or self.filter.evaluator
        return self.with_filters(
            evaluated=self.filter.evaluated if picks_results else None,
            evaluated_from=None,
            evaluated_to=None,
            last_event_from=self.filter.evaluated_from or self.filter.last_event_from,
            last_event_to=self.filter.evaluated_to or self.filter.last_event_to,
        )

    def for_measure(self, measure: str) -> Self:
        """Returns what a measure is taken over in a slice of results. A run has its facts and labels with no score."""
        return self if self.evaluator_of(measure) else self.including_unscored()

    def without_result_tests(self) -> Self:
        """Widens it to results of any status, version and score, by the same evaluators."""
        ranges = zip(self.filter.score_filters, parse_score_ranges(self.filter.score_filters), strict=True)
        of_runs = [entry for entry, one in ranges if one in self.wanted_run_ranges]
        return self.with_filters(**{name: [] for name in _RESULT_TESTS}, score_filters=of_runs)

    def awaiting_a_result(self) -> Self:
        """Returns the slice's runs that an evaluator covers and has not scored. History counts only if asked for."""
        runs = self.without_result_tests().including_unscored()
        return runs.with_filters(evaluated="not_yet", history=bool(self.filter.history))

    def url(self, path: str = "/sessions", **view: object) -> str:
        """Returns the address of a page that shows the slice. `view` holds that page's own parameters."""
        return write_url(path, self.filter.as_parameters() | view)

    def results_url(self, **view: object) -> str:
        """Returns the address of a list with a row for each result that counts, which is a session's if it can be."""
        evaluators = self.filter.evaluator or self.catalogue.evaluators_with_results
        owners = {self.evaluator_of(one.key) for one in self.wanted_score_ranges}
        is_one_evaluators = len(evaluators) < 2 or (
            len(owners) == 1 and not (self.filter.evaluator or self.filter.category)
        )
        if self.filter.evaluated != "any" and is_one_evaluators:
            return self.url("/sessions", **view)
        return self.url("/results", evaluated=None, latest_per_session=self.filter.evaluated != "any" or None)
