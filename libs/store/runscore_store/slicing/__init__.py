"""The only place where a filter becomes SQL."""

from runscore_store.slicing.basics import (
    Conditions,
    between,
    is_listed,
    one_of,
    one_of_unbounded,
    resolve_names,
)
from runscore_store.slicing.lists import (
    behind,
    evaluations,
    events,
    jobs,
    sessions,
    tallies,
    time_column,
    time_of_run,
    to_backfill,
)
from runscore_store.slicing.reach import awaits, check_evaluators, in_view, reach_of, within
from runscore_store.slicing.runs import ids_and_phrases
from runscore_store.slicing.scores import of_runs, unshadowed

__all__ = [
    "Conditions",
    "awaits",
    "behind",
    "between",
    "check_evaluators",
    "evaluations",
    "events",
    "ids_and_phrases",
    "in_view",
    "is_listed",
    "jobs",
    "of_runs",
    "one_of",
    "one_of_unbounded",
    "reach_of",
    "resolve_names",
    "sessions",
    "tallies",
    "time_column",
    "time_of_run",
    "to_backfill",
    "unshadowed",
    "within",
]
