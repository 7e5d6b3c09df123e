"""The bodies of the key routes."""

from datetime import datetime
from typing import ClassVar, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from runscore_contracts.fields import DisplayName, Time
from runscore_contracts.queries.base import Query
from runscore_contracts.states import Permission


class KeyRequest(BaseModel, extra="forbid"):
    name: DisplayName
    permissions: list[DisplayName] | None = Field(default=None, description="`events:add` if left out.")
    expires_at: Time | None = None
    key: str | None = Field(
        default=None, min_length=32, max_length=512, pattern=r"^[!-~]*$", description="A secret of your own."
    )


class Ancestor(BaseModel, frozen=True):
    """A person or a key from which a key descends. `admin_key` is ADMIN_KEY, and `unknown` has no id or name."""

    kind: Literal["person", "key", "admin_key", "unknown"]
    id: UUID | None = None
    name: str | None = None

    def describe(self) -> str:
        words = {"key": f"key {self.name}", "admin_key": "ADMIN_KEY", "unknown": "someone unknown"}
        return words.get(self.kind, str(self.name))


class Key(BaseModel):
    id: UUID
    name: str
    permissions: list[Permission]
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    origin: Literal["made", "regenerated", "kept"] = Field(
        description="What the first of `ancestors` did to it."
    )
    ancestors: list[Ancestor] = Field(description="Nearest first. The key belongs to the last.")
    renewals: int = Field(default=0, exclude=True)

    def descends_from(self, ancestor_id: UUID) -> bool:
        return any(ancestor.id == ancestor_id for ancestor in self.ancestors)

    def has_unknown_owner(self) -> bool:
        return any(ancestor.kind == "unknown" for ancestor in self.ancestors)

    def describe_ancestry(self) -> str:
        """Returns words such as "made by key ci, from ada@example.com"."""
        if not self.ancestors:
            return "set by ADMIN_KEY"
        if self.ancestors[0].kind == "unknown":
            return "unknown"
        return f"{self.origin} by " + ", from ".join(ancestor.describe() for ancestor in self.ancestors)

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


class DescendantKeys(BaseModel):
    ancestor: Ancestor
    keys: list[Key] = Field(
        description="The working keys that would be disabled with the ancestor, oldest first."
    )
    unknown_owners: int = Field(
        description="How many other working keys have an unknown owner. These would stay."
    )


class KeepQuery(Query):
    changes_data: ClassVar[bool] = True

    keep: list[str] = Field(
        default=[], description="The id of a descendant key that is to go on working, as yours."
    )


class AffectedKeys(BaseModel):
    disabled_keys: list[Key]
    kept_keys: list[Key]


class DisabledKey(AffectedKeys, Key):
    pass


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
