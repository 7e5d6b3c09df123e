"""The kinds of value that several bodies and query strings hold."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SecretStr, StringConstraints

from runscore_contracts.limits import MAX_ID_BYTES
from runscore_contracts.times import parse_time


def refuse_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    text.encode()  # Half a surrogate pair, which a JSON body can hold, is a ValueError too.
    return text


def validated_id(value: object) -> object:
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and not 0 < len(refuse_nul(text).encode()) <= MAX_ID_BYTES:
        raise ValueError(f"must have 1 to {MAX_ID_BYTES} bytes")
    return text


def split_commas(values: list[str]) -> list[str]:
    """A space after a comma is how people type a list, and is not part of the next name."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def validation_error_reason(error: Mapping[str, Any]) -> str:
    """Words one of pydantic's errors so that it can follow a field's name."""
    return str(error["msg"]).removeprefix("Value error, ").replace("Input should", "should")


def header_safe_secret(secret: SecretStr) -> SecretStr:
    # A secret made with `echo` or read from a file ends in a newline, which no header can carry.
    value = secret.get_secret_value().strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ValueError("must be printable ASCII, because it travels in a header")
    return SecretStr(value)


Text = Annotated[str, AfterValidator(refuse_nul)]
Id = Annotated[str, BeforeValidator(validated_id)]
Time = Annotated[datetime, BeforeValidator(parse_time)]
DisplayName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
