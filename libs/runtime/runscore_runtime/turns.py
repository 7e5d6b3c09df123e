"""Shares background work between organisations: each gets one batch a round, and its failure costs no other."""

from collections.abc import Awaitable, Callable, Collection

from runscore_runtime.faults import Faults, OrgsWork
from runscore_store.database.scope import Scope


async def run_batch_for_each_org(
    faults: Faults,
    doing: str,
    scopes: Collection[Scope],
    run_batch: Callable[[Scope], Awaitable[bool]],
    *,
    tells_all_orgs: bool = False,
) -> bool:
    """Returns whether any batch said that more is left. A failure is shown only to its own organisation by default."""
    has_more, failing = False, set()
    for scope in scopes:
        try:
            has_more |= await run_batch(scope)
        except Exception as error:
            work = OrgsWork(doing, 0 if tells_all_orgs else scope.org_id)
            faults.note(work, error)
            failing.add(work.org_id)
    faults.clear_for_other_orgs(doing, failing)
    return has_more
