"""The kinds of name that are listed. Besides these, each dimension has its own."""

from runscore_contracts.dimensions import Source, dimensions_from

OF_EVENTS = (
    "environment",
    "agent_id",
    "event_type",
    "model",
    "tool_name",
    "hook_name",
    "error_type",
    "trigger_event",
)
"""Each is a column of `events`."""

WITHOUT_AN_INDEX = ("model", "tool_name", "hook_name", "trigger_event")
"""The sessions whose events have one of these are found by their traits."""

TRAIT_FACETS = [one.name for one in dimensions_from(Source.TRAIT) if one.facet not in OF_EVENTS]
TAG_KEY = "tag_key"
SCORE_KEY = "score_key"
CATEGORY_KEY = "category_key"
EVALUATOR = "evaluator"

DEFAULTS_KEY = "defaults_key"
"""A key of the evaluator `default` that has a slash, and so could be taken for another evaluator's measure."""
