"""Writes Python values as a path, a query string or a body, and reads a reply into its model."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from runscore.api.errors import ApiError, ApiNotFoundError

Reply = TypeVar("Reply")

_adapter_for = cache(TypeAdapter[Any])


def item_path(collection: str, item_id: object, kind: str) -> str:
    """Returns the path of one item. `kind` names such an item, in the error for an id that none can have."""
    if not (text := str(item_id)):
        raise ApiNotFoundError(f"no {kind} has an empty id or name")
    # In a path, `.` and `..` would mean this folder and the one above.
    segment = text.replace(".", "%2E") if text in (".", "..") else quote(text, "", errors="surrogatepass")
    return f"{collection}/{segment}"


def encode_query(fields: Mapping[str, Any], *, keep_empty: bool) -> str:
    """None and an empty list are left out, or with `keep_empty` are sent as empty text."""
    pairs = []
    for name, value in fields.items():
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        values = list(value) if is_many else [] if value is None else [value]
        pairs += [(name, _as_text(one)) for one in values or [""] * keep_empty]
    return urlencode(pairs, errors="surrogatepass")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode_json(value).decode().strip('"')


def encode_json(value: object) -> bytes:
    return json.dumps(value, default=_as_jsonable).encode()


def _as_jsonable(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    return value.get_secret_value() if isinstance(value, SecretStr) else to_jsonable_python(value)


def read_as(model: type[Reply], found: object) -> Reply:
    """Reads parsed JSON into a model, or into a list of them."""
    adapter = _adapter_for(model)  # type: ignore[arg-type]
    # The models that are requests too refuse unknown fields, which a later release's reply may have.
    for extra in (None, "ignore"):
        try:
            reply: Reply = adapter.validate_python(found, extra=extra)
            return reply
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "its start"
    raise ApiError(f"the reply cannot be read at {place}; do the client and the server have one version?")
