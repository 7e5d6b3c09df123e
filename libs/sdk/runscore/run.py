"""Sends the events of one agent's part in a session."""

import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Protocol, Self

from runscore import stopping


class _EventMethod(Protocol):
    def __call__(self, **fields: Any) -> None: ...


def _method_that_sends(event_type: str) -> Any:
    def send(self: "Run", /, **fields: Any) -> None:
        self.event(event_type, **fields)

    send.__name__ = event_type
    send.__doc__ = f"Send an event of type `{event_type}` with these fields."
    return send


@dataclass
class ToolCall:
    id: str
    output: object = None


class Run:
    """Entering a run sends `agent_start`. Leaving it sends `agent_end`, with its `outcome` and `summary`."""

    def __init__(
        self, send: Callable[..., None], session_id: str, agent_id: str, start: dict[str, Any]
    ) -> None:
        self.session_id = session_id
        self.agent_id = agent_id
        self.outcome = "success"
        self.summary: str | None = None
        self._send = send
        self._start = start
        self._is_aborted = False
        self._open_calls: list[object] = []
        # A run's own environment or parent holds for all of its events, whichever arrives first.
        self._common: dict[str, Any] = {
            name: start[name] for name in ("environment", "parent_id") if name in start
        }

    def event(self, event_type: str, /, **fields: Any) -> None:
        # Sub-agents of one name may run at once, and their order alone would not pair their calls.
        if event_type == "model_request" and "parent_id" in self._common:
            self._open_calls.append(fields.setdefault("model_call_id", uuid.uuid4().hex[:16]))
        elif event_type == "model_response":
            with suppress(IndexError):
                fields.setdefault("model_call_id", self._open_calls.pop())
        common = {"session_id": self.session_id, "agent_id": self.agent_id, **self._common}
        self._send(event_type, **common | fields)

    agent_pause: _EventMethod = _method_that_sends("agent_pause")
    agent_resume: _EventMethod = _method_that_sends("agent_resume")
    model_request: _EventMethod = _method_that_sends("model_request")
    model_response: _EventMethod = _method_that_sends("model_response")
    tool_use: _EventMethod = _method_that_sends("tool_use")
    tool_result: _EventMethod = _method_that_sends("tool_result")
    hook_triggered: _EventMethod = _method_that_sends("hook_triggered")
    hook_completed: _EventMethod = _method_that_sends("hook_completed")
    human_wait: _EventMethod = _method_that_sends("human_wait")
    human_input: _EventMethod = _method_that_sends("human_input")
    human_pause: _EventMethod = _method_that_sends("human_pause")
    human_interrupt: _EventMethod = _method_that_sends("human_interrupt")
    error: _EventMethod = _method_that_sends("error")

    def sub_agent(self, agent_id: str, **fields: Any) -> "Run":
        """Returns a sub-agent's run to use in `with`. Its end does not end the session."""
        start = {**self._common, "parent_id": self.agent_id, **fields}
        return Run(self._send, self.session_id, agent_id, start)

    @contextmanager
    def tool(self, tool_name: str, input: object = None) -> Iterator[ToolCall]:
        """Sends `tool_use`, and then `tool_result` with the duration and the call's `output` or exception."""
        call = ToolCall(uuid.uuid4().hex[:16])
        self.tool_use(tool_name=tool_name, tool_call_id=call.id, input=input)
        started = time.perf_counter()
        result: dict[str, object] = {}
        try:
            yield call
            result = {"output": call.output}
        except BaseException as error:
            result = {"error": error, "error_type": type(error).__name__}
            raise
        finally:
            duration_ms = round(1000 * (time.perf_counter() - started))
            self.tool_result(tool_name=tool_name, tool_call_id=call.id, **result, duration_ms=duration_ms)

    def __enter__(self) -> Self:
        self.event("agent_start", **self._start)
        stopping.open_runs[self] = None
        self._is_aborted = False
        return self

    def abort(self) -> None:
        """Ends the run now, because the process is being stopped."""
        stopping.open_runs.pop(self, None)
        self._is_aborted = True
        self.event("agent_end", outcome="aborted")

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_aborted:
            return
        stopping.open_runs.pop(self, None)
        is_stopped = isinstance(error, SystemExit) and stopping.was_raised_by_signal_handler(trace)
        end: dict[str, object] = {"outcome": "aborted" if is_stopped else self.outcome}
        if self.summary is not None:
            end["summary"] = self.summary
        # A generator that its reader stops early, and `sys.exit(0)`, have not failed.
        is_clean = isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
        if error is not None and not (is_stopped or is_clean):
            # Unlike `str(error)`, `TracebackException` cannot raise.
            described = traceback.TracebackException.from_exception(error)
            frames = "".join(described.format())
            self.error(error_type=type(error).__name__, message=str(described), traceback=frames)
            end |= {"outcome": "failed", "error": error}
        self.event("agent_end", **end)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.__exit__(kind, error, trace)
