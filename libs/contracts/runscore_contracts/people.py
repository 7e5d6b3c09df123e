"""The bodies of the routes for members and for signing in."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field

from runscore_contracts.access import AffectedKeys, Key
from runscore_contracts.fields import DisplayName
from runscore_contracts.states import Permission

# An address must be ASCII. Some other letters become ASCII in lower case, so one address could pass for another.
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[\w-]+(\.[\w-]+)+", re.ASCII)
_LONGEST_ADDRESS = 254


def normalise_email_address(text: str) -> str:
    if len(text := text.strip()) > _LONGEST_ADDRESS or ".." in text or not _ADDRESS.fullmatch(text):
        raise ValueError("must be one address, like name@example.com")
    return text.lower()


Email = Annotated[str, AfterValidator(normalise_email_address)]


class SetName(StrEnum):
    READ_ONLY = "read-only"
    STANDARD = "standard"
    ADMIN = "admin"


class PermissionSet(BaseModel):
    name: SetName
    permissions: list[Permission]


class MemberDefaults(BaseModel):
    permission_set: SetName
    permissions: list[Permission]


class Grant(BaseModel, extra="forbid"):
    permission_set: SetName | None = Field(default=None, description="`read-only` if left out.")
    permission_added: list[DisplayName] | None = None
    permission_removed: list[DisplayName] | None = None


class GrantChange(Grant):
    confirm_last_admin: bool = Field(
        default=False,
        description="Give up permissions of your own although no other member could give them back.",
    )


class NewMember(Grant):
    email: Email


class Member(BaseModel):
    id: UUID
    email: str
    permission_set: SetName
    permission_added: list[Permission]
    permission_removed: list[Permission]
    permissions: list[Permission]
    is_protected: bool = Field(description="The instance admin, whom only ADMIN_EMAIL changes.")
    disabled_at: datetime | None
    created_at: datetime
    updated_at: datetime

    def working_keys_among(self, keys: list[Key], now: datetime) -> list[Key]:
        return [key for key in keys if key.descends_from(self.id) and key.state_at(now) == "active"]

    @property
    def permissions_for_keys(self) -> set[Permission]:
        """A member's keys may do what the member may. They may also send events, so that no agent stops."""
        return {*self.permissions, Permission.EVENTS_ADD}

    def stronger_keys_among(self, keys: list[Key], now: datetime) -> list[Key]:
        """Returns the member's working keys that may do more than they should."""
        allowed = self.permissions_for_keys
        return [key for key in self.working_keys_among(keys, now) if not allowed.issuperset(key.permissions)]


class ChangedMember(Member):
    narrowed_keys: list[Key] = Field(
        description="Their keys that have lost what the member may no longer do."
    )


class DisabledMember(AffectedKeys, Member):
    pass


class CodeRequest(BaseModel):
    email: Email


class CodeAnswer(CodeRequest):
    code: Annotated[str, Field(max_length=100), AfterValidator(lambda code: re.sub(r"\D", "", code))]


class LinkRequest(BaseModel, extra="forbid"):
    email: Email | None = Field(default=None, description="A member's. Only the instance admin may give it.")


class Done(BaseModel):
    ok: bool = True


class Person(BaseModel):
    id: UUID
    email: str


class SignedIn(BaseModel):
    user: Person
    expires_in_secs: int


class Membership(BaseModel):
    org_id: str
    org_slug: str
    org_name: str
    permissions: list[Permission]
    permission_set: SetName | None
    feature_flags: list[str] = []


class WhoAmI(Person):
    """For a key, `email` holds the key's name."""

    is_instance_admin: bool
    memberships: list[Membership]
