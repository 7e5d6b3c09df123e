"""The bodies of the key routes."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

from runscore_contracts.fields import DisplayName, Time
from runscore_contracts.states import Permission


class KeyRequest(BaseModel, extra="forbid"):
    name: DisplayName
    permissions: list[DisplayName] | None = Field(default=None, description="`events:add` if left out.")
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
    renewals: int = Field(default=0, exclude=True)

    def state_at(self, now: datetime) -> Literal["active", "expired", "disabled"]:
        if self.expires_at and self.expires_at <= (self.revoked_at or now):
            return "expired"
        return "disabled" if self.revoked_at else "active"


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
    org: str
    permissions: list[Permission]


class SignInLink(BaseModel):
    path: str
