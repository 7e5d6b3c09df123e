"""Makes a service function of a store function that needs nothing but a check of permissions."""

from collections.abc import Awaitable, Callable
from typing import Concatenate

from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import Guarded, P, T
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope


def guarded(
    work: Callable[Concatenate[Database, Scope, P], Awaitable[T]], *needs: Permission
) -> Guarded[P, T]:
    return Guarded(needs, lambda backends, /, *args, **kwargs: work(backends.database, *args, **kwargs))
