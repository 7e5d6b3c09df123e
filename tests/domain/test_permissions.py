"""What a member may do, as docs/how-to/organisations.md lists it."""

from runscore_contracts.states import Permission
from runscore_domain.permissions import DEFAULT_SET, MEANINGS, granted_permissions, known_permissions

READING = {"events:read", "evaluations:read", "labels:read", "dashboards:read"}


def test_the_default_set_only_reads():
    assert set(granted_permissions(DEFAULT_SET, [], [])) == READING


def test_a_standard_member_also_scores_again_labels_and_edits_dashboards():
    working = {
        "evaluations:add",
        "evaluations:trigger",
        "labels:add",
        "dashboards:write",
        "dashboards:delete",
    }
    assert set(granted_permissions("standard", [], [])) == READING | working


def test_an_admin_has_every_permission_and_each_is_explained():
    assert set(granted_permissions("admin", [], [])) == set(Permission) == MEANINGS.keys()


def test_exceptions_adjust_a_set_and_a_removal_wins():
    found = granted_permissions(
        "read-only", ["audit:read", "keys:read"], ["events:read", "keys:read", "users:read"]
    )
    assert set(found) == READING - {"events:read"} | {"audit:read"}


def test_unknown_and_repeated_names_are_dropped():
    assert known_permissions(["queries:read", "events:add", "events:add", "EVENTS:READ"]) == ["events:add"]
