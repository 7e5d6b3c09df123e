"""The UUID in a path."""

from uuid import UUID

from runscore_store.database import NotFoundError


def row_id(text: str, kind: str) -> UUID:
    """An id that is not a UUID is one that nothing has: 404, like any other."""
    try:
        return UUID(text)
    except ValueError:
        raise NotFoundError(f"no {kind} has that id") from None
