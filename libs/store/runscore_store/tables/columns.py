"""What the tables have in common."""

from typing import Any

from sqlalchemy import BigInteger, ForeignKeyConstraint, Identity, Index, Select, Text, text
from sqlalchemy.dialects.postgresql import asyncpg
from sqlmodel import Field

from runscore_store.tables.orgs import OrgRow

_DIALECT = asyncpg.dialect()  # type: ignore[no-untyped-call]


class Name(Text):
    """Compared byte by byte: quick, and in the same order as Python's `sorted`."""

    def __init__(self) -> None:
        super().__init__(collation="C")


SINCE_1970 = "'1970-01-01 00:00:00+00'"

INDEXED_CHARACTERS = 256
"""An index entry holds 2,704 bytes, so of text with no limit only this much is indexed."""


def identity_field(**options: Any) -> Any:
    return Field(sa_type=BigInteger, sa_column_args=[Identity()], **options)


def field_with_default(sql: str, **options: Any) -> Any:
    return Field(sa_column_kwargs={"server_default": text(sql)}, **options)


def now_field() -> Any:
    return field_with_default("runscore_now()")


def org_id_field(**options: Any) -> Any:
    """For tables that change seldom. The busy ones have a bare `org_id`, or each write would lock the one row."""
    return Field(foreign_key=f"{OrgRow.__tablename__}.id", ondelete="CASCADE", **options)


def listed_predicate(time: str) -> str:
    """Holds for every row. An index for lists has it as its condition, so only a query that says it can use one.

    Until an organisation is in the statistics, Postgres takes it for one row. It would then look a session up, or
    check a foreign key, by reading all that any index has under `org_id`. For the same reason, keys end in `org_id`.
    """
    return f"{time} >= {SINCE_1970}"


def list_index(name: str, time: str, *columns: Any, only: str | None = None, **options: Any) -> Index:
    condition = f"{listed_predicate(time)} AND {only}" if only else listed_predicate(time)
    return Index(name, "org_id", *columns, postgresql_where=text(condition), **options)


def cascading_session_key() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(
        ["session_id", "org_id"], ["sessions.session_id", "sessions.org_id"], ondelete="CASCADE"
    )


def sql_and_arguments(query: Select[Any]) -> tuple[Any, ...]:
    """The statement and its arguments, for a transaction that is on a bare connection."""
    compiled = query.compile(dialect=_DIALECT)
    return str(compiled), *(compiled.params[name] for name in compiled.positiontup or ())
