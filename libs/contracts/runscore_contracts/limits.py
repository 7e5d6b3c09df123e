"""The size limits that senders and evaluators meet."""

MIB = 1024 * 1024

DEFAULT_MAX_BODY_BYTES = 64 * MIB
MAX_EVENT_BYTES = 16 * MIB
MAX_TRANSCRIPT_BYTES = 64 * MIB
MAX_REPLY_BYTES = 4 * MIB
MAX_FORM_BYTES = 256 * 1024
MAX_NESTING = 200
MAX_ID_BYTES = 512
MAX_LISTED_REFUSALS = 100
MAX_SCORE_FILTERS = 20
MAX_PHRASE_CHARACTERS = 2000
MAX_SCORE_KEYS = 1000
MAX_SCORE_COLUMNS = 500
MAX_BUCKETS = 1500
MAX_CATEGORY_BYTES = 256
MAX_EVALUATORS = 50
SHORTEST_SECRET = 12

JUDGES_INACTIVITY_SECS = 1800
"""A judge grades a run that never ends once the run has been quiet for this long."""


def describe_size(size: int) -> str:
    return f"{size // MIB} MiB" if size % MIB == 0 else f"{size:,} bytes"


def describe_keys_left_out(count: int) -> str:
    return f"{count:,} rarer score key(s) are left out, past the limit of {MAX_SCORE_KEYS:,}"
