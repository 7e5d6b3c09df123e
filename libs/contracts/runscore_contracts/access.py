"""The bodies of the key routes."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from runscore_contracts.states import Permission
from runscore_domain.filters import Time

Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Label
    permissions: list[Label] | None = Field(default=None, description="`events:add` if left out.")
    expires_at: Time | None = None
    key: str | None = Field(
        default=None, min_length=32, max_length=512, pattern=r"^[!-~]*$", description="A secret of your own."
    )


class Key(BaseModel):
    id: UUID
    name: str
    permissions: list[Permission]
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None


class CreatedKey(Key):
    key: str | None = Field(
        default=None,
        exclude_if=lambda secret: secret is None,
        description="Shown once, and not if you sent it.",
    )
    ignored_permissions: list[str]


class Secret(BaseModel):
    key: str


class Introspection(BaseModel):
    valid: Literal[True]
    key_id: UUID
    name: str
    permissions: list[Permission]


class SignInLink(BaseModel):
    path: str
