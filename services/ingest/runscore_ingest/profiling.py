"""Completes sessions' profiles in the background. A session that cannot be read is set aside, and costs only itself."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from runscore_contracts.figures import count_with_noun
from runscore_domain.errors import UnavailableError
from runscore_ingest.otlp.stored_events import parse_stored_event
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.faults import OrgsWork
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.turns import run_batch_for_each_org
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import profiling

log = logging.getLogger(__name__)

_LOOK_EVERY_SWEEPS = 5
_EXAMINING = "examining quiet sessions"
_READING = "reading the facts of stored sessions"
_SETTING_ASIDE = "completing the facts of some sessions"
_FIX_FOR_SET_ASIDE = (
    "Each is tried again hourly, and the log of ingest has its error. Delete it if it keeps failing."
)

RewriteProfiles = Callable[[Scope, list[str]], Awaitable[int]]
"""This function works on the sessions that it can lock, and returns their number."""


@loop(_EXAMINING)
async def examine_quiet_sessions(backends: Backends) -> Rounds:
    examine = partial(profiling.examine_quiet_sessions, backends.database)
    while True:
        due = await profiling.find_quiet_session_ids(backends.database)
        done = await _rewrite_in_turns(backends, _EXAMINING, due, examine)
        has_more = done >= profiling.SESSIONS_AT_ONCE // 2
        yield 0 if has_more else _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs


@loop(_READING)
async def profile_stored_sessions(backends: Backends) -> Rounds:
    """The loop rests for as long as it has worked, to leave room for live events."""
    profile = partial(profiling.profile_sessions, backends.database, parse_stored_event)
    while True:
        started = time.monotonic()
        due = await profiling.find_unprofiled_session_ids(backends.database)
        done = await _rewrite_in_turns(backends, _READING, due, profile)
        idle_secs = _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs
        yield time.monotonic() - started if done else idle_secs


@loop("listing the sessions that were set aside")
async def report_set_aside_sessions(backends: Backends) -> Rounds:
    """Shows the sessions to their own organisation as a fault, and has each tried again when its hour is over."""
    while True:
        found = await profiling.load_set_aside_sessions(backends.database)
        for org_id, count, example in found:
            cause = f"{count_with_noun(count, 'session')} could not be read, such as {example!r}"
            backends.faults.note(
                OrgsWork(_SETTING_ASIDE, org_id), UnavailableError(cause, _FIX_FOR_SET_ASIDE)
            )
        backends.faults.clear_for_other_orgs(_SETTING_ASIDE, {one.org_id for one in found})
        if found:
            await profiling.take_back_set_aside_sessions(backends.database)
        yield _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs


async def _rewrite_in_turns(
    backends: Backends, doing: str, due: dict[Scope, list[str]], rewrite: RewriteProfiles
) -> int:
    """Returns how many sessions were rewritten or set aside."""
    done = 0

    async def rewrite_and_count(scope: Scope, session_ids: list[str]) -> None:
        nonlocal done
        done += await rewrite(scope, session_ids)

    async def run_batch(scope: Scope) -> bool:
        nonlocal done
        for session_id, error in await together_or_singly(due[scope], partial(rewrite_and_count, scope)):
            log.error("the session %r cannot be read, and is set aside", session_id, exc_info=error)
            await profiling.set_session_aside(backends.database, scope, session_id)
            done += 1
        return False

    await run_batch_for_each_org(backends.faults, doing, due, run_batch)
    return done
