"""Keeps events and runs from being lost when the process is told to stop, as every container is."""

import atexit
import os
import signal
import threading
import time
import weakref
from functools import cache
from types import FrameType, TracebackType
from typing import Protocol

from runscore import delivery

_FLUSH_WITHIN_SECS = 5


class _OpenRun(Protocol):
    def abort(self) -> None: ...


open_runs: weakref.WeakKeyDictionary[_OpenRun, None] = weakref.WeakKeyDictionary()
"""The runs are in the order in which they began."""


def flush_on_sigterm() -> None:
    """Sets a handler only if the program has none of its own. Python lets only the main thread set one."""
    if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        return
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _flush_and_die)
    else:
        _warn_once_of_sigterm_loss()


@cache
def _warn_once_of_sigterm_loss() -> None:
    delivery.log.warning("SIGTERM would lose unsent events; make the Client in the main thread to keep them")


@atexit.register
def _abort_open_runs() -> None:
    """The runs that are still open at a normal exit belong to daemon threads."""
    for run in reversed([ref() for ref in open_runs.keyrefs()]):
        if run:
            run.abort()


def _flush_and_die(number: int, _: FrameType | None) -> None:
    # A later handler may call the one that it replaced, and then it decides what happens next.
    is_in_charge = signal.getsignal(number) is _flush_and_die
    if is_in_charge:
        signal.signal(number, signal.SIG_DFL)
        _abort_open_runs()
    deadline = time.monotonic() + _FLUSH_WITHIN_SECS
    for one in list(delivery.live_senders):
        if not one.flush(max(deadline - time.monotonic(), 0)) and is_in_charge:
            one.log_unsent_as_dropped("the process was stopped by SIGTERM")
    if is_in_charge:
        signal.raise_signal(number)
        # A container's first process survives the signal, and would go on with runs that have been ended.
        os._exit(128 + number)


def was_raised_by_signal_handler(trace: TracebackType | None) -> bool:
    """A signal handler is recognised by its arguments: only a handler is given the frame that it interrupted."""
    while trace and (inner := trace.tb_next):
        given = list(inner.tb_frame.f_locals.values())
        given += [one for value in given if isinstance(value, tuple) for one in value]
        if any(value is trace.tb_frame for value in given):
            return True
        trace = inner
    return False


if hasattr(os, "register_at_fork"):
    # The parent's runs are the parent's to end.
    os.register_at_fork(after_in_child=open_runs.clear)
