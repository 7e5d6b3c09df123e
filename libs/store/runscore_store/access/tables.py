from datetime import datetime
from uuid import UUID

from sqlalchemy import ARRAY, Text, UniqueConstraint
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, now, org


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"
    __table_args__ = (UniqueConstraint("org_id", "name"),)

    id: UUID = default("gen_random_uuid()", primary_key=True)
    org_id: int = org()
    name: str = Field(sa_type=Name)
    # SHA-256 of the secret, which is long and random, so a slow hash would add nothing. The bootstrap
    # admin's row has none: that secret lives in the environment.
    digest: bytes | None = Field(unique=True)
    permissions: list[str] = Field(sa_type=ARRAY(Text))
    created_at: datetime = now()
    revoked_at: datetime | None
    expires_at: datetime | None


class SignInRow(SQLModel, table=True):
    """A browser's cookie, or a link that can be used once. It works only while its key's secret does."""

    __tablename__ = "sign_ins"

    digest: bytes = Field(primary_key=True)
    key_digest: bytes
    is_link: bool
    expires_at: datetime = Field(index=True)
