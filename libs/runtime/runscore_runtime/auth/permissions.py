"""A service function says once which permissions it needs, for the API and the pages alike."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Concatenate, Generic, ParamSpec, TypeVar

from runscore_contracts.states import Permission
from runscore_domain.errors import ForbiddenError
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Guarded(Generic[P, T]):
    permissions: tuple[Permission, ...]
    function: Callable[Concatenate[Backends, Scope, P], Awaitable[T]]
    is_instance_admins: bool = False

    def check(self, scope: Scope) -> None:
        if self.is_instance_admins and not scope.is_instance_admin:
            raise ForbiddenError("only the instance admin may do this")
        scope.require(*self.permissions)

    async def __call__(self, backends: Backends, scope: Scope, /, *args: P.args, **kwargs: P.kwargs) -> T:
        self.check(scope)
        return await self.function(backends, scope, *args, **kwargs)


def needs(
    *permissions: Permission, instance_admin: bool = False
) -> Callable[[Callable[Concatenate[Backends, Scope, P], Awaitable[T]]], Guarded[P, T]]:
    return lambda work: Guarded(permissions, work, instance_admin)
