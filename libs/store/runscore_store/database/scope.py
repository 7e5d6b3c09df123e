"""Whose data a read or a write is about, and what the asker may do with it."""

from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.messages import Lane
from runscore_contracts.states import Permission
from runscore_domain.errors import ForbiddenError

DEFAULT_ORG_ID = 1

ENV_EVALUATOR_LANE = Lane(DEFAULT_ORG_ID, DEFAULT_EVALUATOR)
"""The evaluator that `EVALUATOR_ENDPOINT` names."""


@dataclass(frozen=True)
class Scope:
    org_id: int
    permissions: frozenset[Permission] = frozenset()
    is_instance_admin: bool = False
    slug: str = ""
    actor: str = ""
    """What the record of changes calls the asker."""
    person_id: UUID | None = None
    key_digest: bytes | None = field(default=None, repr=False)
    until: datetime | None = None
    """When the asker's key expires. Nothing that it grants may last longer."""

    def allows(self, *permissions: str) -> bool:
        return self.permissions.issuperset(permissions)

    def require(self, *permissions: Permission) -> None:
        for permission in permissions:
            if permission not in self.permissions:
                lacks = "you lack" if self.person_id else "this key lacks"
                raise ForbiddenError(f"{lacks} {permission}", required_permission=permission)
