"""The routes for signing in, keys, members and organisations."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from runscore.api.connection import Connection
from runscore.api.encoding import item_path
from runscore.api.keywords import id_and_keywords_from, keywords_from
from runscore.api.listing import Listing
from runscore_contracts.access import (
    CreatedKey,
    DescendantKeys,
    DisabledKey,
    Introspection,
    Key,
    KeyRequest,
    Secret,
    SignInLink,
)
from runscore_contracts.orgs import (
    AuditEntry,
    AuditPage,
    ChangedOrg,
    CreatedWebhook,
    NewOrg,
    NewWebhook,
    Org,
    OrgChange,
    OrgList,
    Webhook,
    WebhookList,
)
from runscore_contracts.people import (
    ChangedMember,
    DisabledMember,
    Done,
    GrantChange,
    Member,
    MemberDefaults,
    NewMember,
    PermissionSet,
    WhoAmI,
)
from runscore_contracts.queries.lists import AuditQuery
from runscore_contracts.sessions import Deleted

_TOKEN_COOKIE = "ae_session"


def _member_path(member_id: UUID | str) -> str:
    return item_path("/users", member_id, "member")


def _key_path(key_id: UUID | str) -> str:
    return item_path("/keys", key_id, "key")


def _keep_query(keep: Sequence[UUID | str]) -> dict[str, Any]:
    return {"keep": keep} if keep else {}


def _org_path(slug: str) -> str:
    return item_path("/orgs", slug, "organisation")


class AdministrationRoutes(Connection):
    def introspect(self) -> Introspection:
        """Returns what this client's key may do, and in which organisation."""
        return self._call("GET", "/auth/introspect", Introspection)

    def who_am_i(self) -> WhoAmI:
        """Returns whoever this client acts as, with each of their organisations."""
        return self._call("GET", "/auth/session", WhoAmI)

    def create_sign_in_link(self, email: str | None = None) -> SignInLink:
        """The link signs one browser in: as whoever asks, or as the member with this address."""
        return self._call("POST", "/auth/sign-in-link", SignInLink, body={"email": email})

    def request_code(self, email: str) -> Done:
        """Mails a sign-in code to a member. It needs no key."""
        return self._call("POST", "/auth/otp/request", Done, body={"email": email})

    def exchange_code_for_token(self, email: str, code: str) -> str:
        """Returns a token, which works in place of a key. It needs no key."""
        return self._send("POST", "/auth/otp/verify", body={"email": email, "code": code}).cookies[
            _TOKEN_COOKIE
        ]

    def log_out(self) -> Done:
        """Ends the sign-in whose token this client has. A key stays as it is."""
        return self._call("POST", "/auth/logout", Done)

    def keys(self) -> list[Key]:
        """Returns every key, oldest first, without its secret."""
        return self._call("GET", "/keys", list[Key])

    @keywords_from(KeyRequest)
    def create_key(self, **fields: Any) -> CreatedKey:
        return self._call("POST", "/keys", CreatedKey, body=fields)

    def key_descendants(self, key_id: UUID | str) -> DescendantKeys:
        """Returns the keys that `disable_key` would disable with this one."""
        return self._call("GET", f"{_key_path(key_id)}/descendants", DescendantKeys)

    def disable_key(self, key_id: UUID | str, *, keep: Sequence[UUID | str] = ()) -> DisabledKey:
        """Stops a key and its descendants from working, for good. Those whose ids are in `keep` become yours."""
        return self._call("POST", f"{_key_path(key_id)}/disable", DisabledKey, _keep_query(keep))

    def regenerate_key(self, key_id: UUID | str) -> Secret:
        return self._call("POST", f"{_key_path(key_id)}/regenerate", Secret)

    def permission_sets(self) -> list[PermissionSet]:
        return self._call("GET", "/permission-sets", list[PermissionSet])

    def member_defaults(self) -> MemberDefaults:
        """Returns what a new member may do unless told otherwise."""
        return self._call("GET", "/users/defaults", MemberDefaults)

    def members(self) -> list[Member]:
        """Returns the members by address, with the disabled ones."""
        return self._call("GET", "/users", list[Member])

    def member(self, member_id: UUID | str) -> Member:
        return self._call("GET", _member_path(member_id), Member)

    @keywords_from(NewMember)
    def add_member(self, **fields: Any) -> Member:
        return self._call("POST", "/users", Member, body=fields)

    @id_and_keywords_from(GrantChange)
    def replace_permissions(self, member_id: UUID | str, /, **fields: Any) -> ChangedMember:
        """Replaces all that a member may do."""
        return self._call("PUT", _member_path(member_id), ChangedMember, body=fields)

    def member_keys(self, member_id: UUID | str) -> DescendantKeys:
        """Returns the keys that `disable_member` and `remove_member` would disable."""
        return self._call("GET", f"{_member_path(member_id)}/keys", DescendantKeys)

    def disable_member(self, member_id: UUID | str, *, keep: Sequence[UUID | str] = ()) -> DisabledMember:
        """Also disables the member's keys, for good. Those whose ids are in `keep` become yours instead."""
        return self._call("DELETE", _member_path(member_id), DisabledMember, _keep_query(keep))

    def remove_member(self, member_id: UUID | str, *, keep: Sequence[UUID | str] = ()) -> DisabledMember:
        """Does what `disable_member` does, and takes the member off the list."""
        return self._call("POST", f"{_member_path(member_id)}/remove", DisabledMember, _keep_query(keep))

    def enable_member(self, member_id: UUID | str) -> Member:
        return self._call("POST", f"{_member_path(member_id)}/enable", Member)

    def organisations(self) -> list[Org]:
        """Returns every organisation, to the instance admin. Anyone's own are in `who_am_i`."""
        return self._call("GET", "/orgs", OrgList).orgs

    def organisation(self, slug: str) -> Org:
        return self._call("GET", _org_path(slug), Org)

    @keywords_from(NewOrg)
    def create_organisation(self, **fields: Any) -> Org:
        return self._call("POST", "/orgs", Org, body=fields)

    @id_and_keywords_from(OrgChange)
    def change_organisation(self, slug: str, /, **fields: Any) -> ChangedOrg:
        """What is left out stays as it is."""
        return self._call("PATCH", _org_path(slug), ChangedOrg, body=fields)

    @id_and_keywords_from(OrgChange)
    def preview_organisation_change(self, slug: str, /, **fields: Any) -> ChangedOrg:
        """Returns what `change_organisation` would, with how many sessions it would delete, and changes nothing."""
        return self._call("PATCH", _org_path(slug), ChangedOrg, {"dry_run": True}, fields)

    def delete_organisation(self, slug: str) -> Deleted:
        return self._call("DELETE", _org_path(slug), Deleted)

    def webhooks(self) -> list[Webhook]:
        """Returns where the organisation's alerts are posted."""
        return self._call("GET", "/webhooks", WebhookList).webhooks

    @keywords_from(NewWebhook)
    def add_webhook(self, **fields: Any) -> CreatedWebhook:
        return self._call("POST", "/webhooks", CreatedWebhook, body=fields)

    def delete_webhook(self, webhook_id: UUID | str) -> Deleted:
        return self._call("DELETE", item_path("/webhooks", webhook_id, "webhook"), Deleted)

    @keywords_from(AuditQuery)
    def audit_entries(self, **query: Any) -> Listing[AuditPage, AuditEntry]:
        """Lists who changed what, newest first."""
        return self._list("/audit", query, AuditPage, "entries", AuditEntry)
