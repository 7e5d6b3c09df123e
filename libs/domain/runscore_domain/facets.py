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

NEVER_LISTED = ("user_id", "task_id")
"""Each session may have a value of its own, so these names are read from an indexed column of `sessions`."""

TRAIT_FACETS = [
    one.name for one in dimensions_from(Source.TRAIT) if one.facet not in (*EVENT_FACETS, *NEVER_LISTED)
]
TAG_KEY = "tag_key"

MAY_OVERFLOW = ("tag", TAG_KEY)
"""A tag may be a request's id. Once such a list is longer than `LONGEST_LIST`, the sessions are read in its place."""

LONGEST_LIST = 1000
OVERFLOWED = "overflowed"
"""This facet lists the facets whose lists have overflowed."""

SCORE_KEY = "score_key"
CATEGORY_KEY = "category_key"
EVALUATOR = "evaluator"

DEFAULTS_KEY = "defaults_key"
"""This facet lists the keys of the evaluator `default` that have a slash, and so look like another's measure."""
