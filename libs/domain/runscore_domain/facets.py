"""The kinds of name that are listed. Besides these, each dimension has its own."""

from runscore_domain.dimensions import Source, columns_of

_ALWAYS = (
    "environment",
    "agent_id",
    "event_type",
    "model",
    "tool_name",
    "hook_name",
    "error_type",
    "trigger_event",
)

OF_EVENTS = tuple(dict.fromkeys([*_ALWAYS, *columns_of(Source.EVENT)]))
"""Each is a column of `events`."""

SCORE_KEY = "score_key"
CATEGORY_KEY = "category_key"
EVALUATOR = "evaluator"

DEFAULTS_KEY = "defaults_key"
"""A key of the evaluator `default` that has a slash, and so could be taken for another evaluator's measure."""
