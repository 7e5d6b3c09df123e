"""What the tables have in common."""

from typing import Any

from sqlalchemy import BigInteger, Identity, Text, text
from sqlmodel import Field


class Name(Text):
    """Compared byte by byte: quick, and in the same order as Python's `sorted`."""

    def __init__(self) -> None:
        super().__init__(collation="C")


SESSION_LABELS = ("agent_id", "environment", "release")


def serial(**options: Any) -> Any:
    return Field(sa_type=BigInteger, sa_column_args=[Identity()], **options)


def default(sql: str, **options: Any) -> Any:
    return Field(sa_column_kwargs={"server_default": text(sql)}, **options)
