"""Names the facets, which are the kinds of name that are listed. Each dimension also has a facet of its own."""

from runscore_contracts.dimensions import Source, dimensions_from

EVENT_FACETS = (
    "environment",
    "agent_id",
    "event_type",
    "model",
    "tool_name",
    "hook_name",
    "error_type",
    "trigger_event",
)
"""Each of these facets is a column of `events`."""

WITHOUT_AN_INDEX = ("model", "tool_name", "hook_name", "trigger_event")
"""Sessions whose events have a name of these facets are found by their traits."""

TRAIT_FACETS = [one.name for one in dimensions_from(Source.TRAIT) if one.facet not in EVENT_FACETS]
TAG_KEY = "tag_key"
SCORE_KEY = "score_key"
CATEGORY_KEY = "category_key"
EVALUATOR = "evaluator"

DEFAULTS_KEY = "defaults_key"
"""This facet lists the keys of the evaluator `default` that have a slash, and so look like another's measure."""
