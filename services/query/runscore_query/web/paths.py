"""The ids in a path."""

from typing import Annotated
from urllib.parse import unquote
from uuid import UUID

from fastapi import Path
from pydantic import AfterValidator

from runscore_contracts.fields import refuse_nul
from runscore_domain.errors import NotFoundError

PathText = Annotated[
    str, Path(description="URL-encoded, `/` too."), AfterValidator(lambda raw: refuse_nul(unquote(raw)))
]


def parse_row_id(text: str, kind: str) -> UUID:
    """An id that is not a UUID is one that nothing has: 404, like any other."""
    try:
        return UUID(text)
    except ValueError:
        raise NotFoundError(f"no {kind} has that id") from None
