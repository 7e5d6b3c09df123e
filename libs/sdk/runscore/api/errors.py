"""Everything that the client raises when a request fails."""

from collections.abc import Mapping
from typing import Any


class ApiError(Exception):
    """The message is one sentence. `status` and `fields` are those of the server's reply, if there was one."""

    def __init__(
        self, message: str, status: int | None = None, fields: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.fields = fields or {}


class ApiUsageError(ApiError):
    """A filter, a field or a setting is wrong."""


class ApiAccessError(ApiError):
    """The key is missing or wrong, or lacks the permission."""


class ApiNotFoundError(ApiError):
    """Nothing has that id or name."""


class ApiUnavailableError(ApiError):
    """The server cannot be reached, or cannot answer just now. The same request may work later."""
