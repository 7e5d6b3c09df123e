"""Keys, people and sign-ins. Only the digests of their secrets come here."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, CheckConstraint, Index, Text, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, field_with_default, now_field, org_id_field


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"
    __table_args__ = (
        Index("api_keys_by_name", "org_id", "name", unique=True, postgresql_where=text("revoked_at IS NULL")),
    )

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    org_id: int = org_id_field()
    name: str = Field(sa_type=Name)
    # The digest is the secret's SHA-256. The secret is long and random, so a slow hash would add nothing. The bootstrap
    # admin's row has no digest, because that secret lives in the environment.
    digest: bytes | None = Field(unique=True)
    permissions: list[str] = Field(sa_type=ARRAY(Text))
    created_at: datetime = now_field()
    revoked_at: datetime | None
    expires_at: datetime | None
    renewals: int = field_with_default("0")
    # The whole chain is copied into each key, because a key that changes hands does not hand over the secrets of
    # the keys that it made before.
    ancestors: list[dict[str, Any]] = Field(sa_type=JSONB)
    origin: str = Field(sa_type=Text)


class PersonRow(SQLModel, table=True):
    __tablename__ = "people"

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    email: str = Field(sa_type=Name, unique=True)
    created_at: datetime = now_field()


def _person_foreign_key(**options: Any) -> Any:
    return Field(foreign_key="people.id", ondelete="CASCADE", **options)


class MembershipRow(SQLModel, table=True):
    __tablename__ = "memberships"

    person_id: UUID = _person_foreign_key(primary_key=True)
    org_id: int = org_id_field(primary_key=True)
    permission_set: str = Field(sa_type=Text)
    permission_added: list[str] = Field(sa_type=ARRAY(Text))
    permission_removed: list[str] = Field(sa_type=ARRAY(Text))
    disabled_at: datetime | None
    created_at: datetime = now_field()
    updated_at: datetime = now_field()


class SignInRow(SQLModel, table=True):
    """A sign-in is a cookie, or a link for one use. It works only while its key's secret or its person does."""

    __tablename__ = "sign_ins"
    __table_args__ = (CheckConstraint("(key_digest IS NULL) <> (person_id IS NULL)", "sign_ins_owner"),)

    digest: bytes = Field(primary_key=True)
    key_digest: bytes | None
    is_link: bool
    expires_at: datetime = Field(index=True)
    person_id: UUID | None = _person_foreign_key()
    is_terminal: bool = field_with_default("false")
    # A spent row is kept, so that the form that made its token cannot make it again.
    is_spent: bool = field_with_default("false")


class CodeRow(SQLModel, table=True):
    """`address` is a digest, because anyone can type one in."""

    __tablename__ = "sign_in_codes"
    __table_args__ = (Index("sign_in_codes_by_age", "created_at"),)

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    request_id: UUID | None
    address: bytes = Field(index=True)
    digest: bytes
    person_id: UUID | None = _person_foreign_key()
    tries: int = field_with_default("0")
    is_spent: bool = field_with_default("false")
    created_at: datetime = now_field()
