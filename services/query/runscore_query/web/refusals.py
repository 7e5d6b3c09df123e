"""Why a form was refused, in words that can stand beside it."""

from pydantic import ValidationError

from runscore_domain.errors import BadInputError, ConflictError, ForbiddenError
from runscore_runtime.http.errors import describe_invalid

REFUSALS = (ValidationError, BadInputError, ForbiddenError, ConflictError)


def refusal_in_form_words(error: Exception) -> str:
    """What it says of `retention_days`, it says of "Retention days"."""
    said = str(describe_invalid(error.errors()[0], "body") if isinstance(error, ValidationError) else error)
    field, colon, reason = said.partition(": ")
    return f"{field.replace('_', ' ').capitalize()}: {reason}" if colon and " " not in field else said


CHANGED_MEANWHILE = (
    "Someone else changed this after you opened the page, so nothing was saved. Open the page afresh to see their"
    " change, or save again to replace it."
)
