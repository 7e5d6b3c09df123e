"""What each permission allows, and the sets that people and keys are given."""

from collections.abc import Iterable

from runscore_contracts.people import Member, SetName
from runscore_contracts.states import Permission

MEANINGS = {
    Permission.EVENTS_ADD: "Send events, traces and end users' feedback",
    Permission.EVENTS_READ: "Read transcripts and events",
    Permission.EVALUATIONS_READ: "Read sessions, scores and failures",
    Permission.EVALUATIONS_ADD: "Post scores that were made elsewhere",
    Permission.EVALUATIONS_TRIGGER: "Score again, and start backfills",
    Permission.EVALUATORS_WRITE: "Add and change evaluators",
    Permission.LABELS_READ: "Read labels and their comments",
    Permission.LABELS_ADD: "Label runs, and review them",
    Permission.LABELS_DELETE: "Delete anyone's labels",
    Permission.SESSIONS_DELETE: "Delete sessions",
    Permission.DASHBOARDS_READ: "See dashboards and alerts",
    Permission.DASHBOARDS_WRITE: "Edit dashboards and measures, and resolve failures",
    Permission.DASHBOARDS_DELETE: "Delete dashboards",
    Permission.KEYS_READ: "List keys",
    Permission.KEYS_CREATE: "Make keys",
    Permission.KEYS_DISABLE: "Disable keys",
    Permission.KEYS_REGENERATE: "Replace keys' secrets",
    Permission.USERS_READ: "List members",
    Permission.USERS_CREATE: "Add members",
    Permission.USERS_UPDATE: "Change what members may do",
    Permission.USERS_DELETE: "Disable, enable and remove members",
    Permission.SETTINGS_WRITE: "Set retention, redaction, prices and webhooks",
    Permission.AUDIT_READ: "Read who changed what",
}

_READING = frozenset(
    {Permission.EVENTS_READ, Permission.EVALUATIONS_READ, Permission.LABELS_READ, Permission.DASHBOARDS_READ}
)
_WORKING = {
    Permission.EVALUATIONS_ADD,
    Permission.EVALUATIONS_TRIGGER,
    Permission.LABELS_ADD,
    Permission.DASHBOARDS_WRITE,
    Permission.DASHBOARDS_DELETE,
}
SETS = {
    SetName.READ_ONLY: _READING,
    SetName.STANDARD: _READING | _WORKING,
    SetName.ADMIN: frozenset(Permission),
}
DEFAULT_SET = SetName.READ_ONLY


def known_permissions(names: Iterable[str]) -> list[Permission]:
    """Returns the permissions in their usual order. The vendor's clients also send names that mean nothing here."""
    given = set(names)
    return [permission for permission in Permission if permission in given]


def granted_permissions(
    permission_set: str, added: Iterable[str], removed: Iterable[str]
) -> list[Permission]:
    return known_permissions({*SETS[SetName(permission_set)], *added} - set(removed))


def is_last_admin(member: Member, members: Iterable[Member]) -> bool:
    """Returns whether the member manages members, and no other enabled one could give them back what they have."""
    others = [other for other in members if other.id != member.id and not other.disabled_at]
    if member.disabled_at or Permission.USERS_UPDATE not in member.permissions:
        return False
    return not any(set(other.permissions) >= set(member.permissions) for other in others)
