"""The timeline of a run: a row for each step, a lane for each agent, and a bar for the time that the step took."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from runscore_contracts.conversation.steps import Step
from runscore_query.sessions.lines import ShownStep

_MOST_LANES = 10
_SHORTEST_PAUSE = timedelta(seconds=30)

Parents = Mapping[str, str]
"""Maps each sub-agent to its parent."""


@dataclass
class _Stint:
    """A stint is the time that an agent is at work, from one step of the run to another."""

    agent: str
    first: int
    last: int
    comes_from: str | None
    """This is the agent's parent, or the agent that handed it the run."""
    starts: int = 0
    has_ended: bool = False


@dataclass
class TimelineRow:
    entry: ShownStep
    lane: int
    took: timedelta
    left: float
    width: float
    """The bar's `left` and `width` are in percent."""
    above: set[int] = field(default_factory=set)
    below: set[int] = field(default_factory=set)
    """These lanes pass through the upper and the lower half of the row."""
    forks_from: int | None = None
    joins: int | None = None


class TimelinePause(NamedTuple):
    at: float
    length: timedelta


class RunGraph(NamedTuple):
    rows: list[TimelineRow]
    lanes: int
    pauses: list[TimelinePause]
    """The pauses are long waits with no step, which are drawn short."""
    start: datetime
    end: datetime


def build_timeline(steps: list[Step], offset: int, entries: list[ShownStep], parents: Parents) -> RunGraph:
    """The `entries` belong to the run's `steps` from `offset` on."""
    end = offset + len(entries)
    stints = [one for one in _agent_stints(steps, parents) if one.first < end and one.last >= offset]
    lanes = _lane_by_agent(stints)
    times = [_start_and_end_times(entry) for entry in entries]
    axis = _TimeAxis(times)
    # An agent's start has the bar of all its work.
    agents_ends = {one.first: steps[one.last].first.ts for one in stints if one.has_ended}
    rows = []
    for index, (entry, (start, finish)) in enumerate(zip(entries, times, strict=True), offset):
        finish = agents_ends.get(index, finish) if entry.step.kind == "agent_start" else finish
        left, right = axis.percent_along_axis(start), min(axis.percent_along_axis(finish), 100)
        rows.append(
            TimelineRow(entry, lanes[entry.step.first.agent_id], finish - start, left, round(right - left, 2))
        )
    for stint in stints:
        _draw_stint(stint, rows, offset, lanes, is_sub_agent=stint.agent in parents)
    return RunGraph(rows, max(lanes.values()) + 1, axis.pauses, axis.start, axis.end)


def _agent_stints(steps: list[Step], parents: Parents) -> list[_Stint]:
    stints: list[_Stint] = []
    latest: dict[str, _Stint] = {}
    lead = None
    for index, step in enumerate(steps):
        agent, event_type = step.first.agent_id, step.first.event_type
        stint = latest.get(agent)
        if stint is None or (stint.has_ended and event_type == "agent_start"):
            stint = latest[agent] = _Stint(agent, index, index, parents.get(agent, lead))
            stints.append(stint)
        stint.last = index
        stint.starts += (event_type == "agent_start") - (event_type == "agent_end")
        stint.has_ended |= event_type == "agent_end" and stint.starts <= 0
        lead = lead if agent in parents else agent
        # A parent waits for its sub-agent.
        if (parent := latest.get(parents.get(agent, ""))) and not parent.has_ended:
            parent.last = index
    return stints


def _lane_by_agent(stints: list[_Stint]) -> dict[str, int]:
    """Each agent has its own lane while there is room, and then the lane that has been free for longest."""
    last_rows = {stint.agent: stint.last for stint in stints}
    lanes: dict[str, int] = {}
    busy_until = [-1] * _MOST_LANES
    for agent, last in last_rows.items():
        lanes[agent] = lane = busy_until.index(min(busy_until))
        busy_until[lane] = max(busy_until[lane], last)
    return lanes


def _draw_stint(
    stint: _Stint, rows: list[TimelineRow], offset: int, lanes: dict[str, int], *, is_sub_agent: bool
) -> None:
    lane, other = lanes[stint.agent], lanes.get(stint.comes_from or "")
    other = None if other == lane else other
    for index in range(max(stint.first, offset), min(stint.last + 1, offset + len(rows))):
        row = rows[index - offset]
        if index > stint.first:
            row.above.add(lane)
        elif other is not None:
            row.forks_from = other
            if index > offset:
                rows[index - offset - 1].below.add(other)
        if index < stint.last:
            row.below.add(lane)
        elif is_sub_agent and stint.has_ended:
            row.joins = other


def _start_and_end_times(entry: ShownStep) -> tuple[datetime, datetime]:
    """A result that came alone says how long it took, and so when it started."""
    step = entry.step
    took = entry.took if entry.took and step.kind != "agent_end" else timedelta()
    start = step.first.ts - took if step.first is step.result else step.first.ts
    return start, start + took


class _TimeAxis:
    """Lays time out from left to right. Long silences are shortened, because they would leave no room for the steps."""

    def __init__(self, times: list[tuple[datetime, datetime]]) -> None:
        times = sorted(times)
        reached = list(accumulate((end for _, end in times), max))
        self.start, self.end = times[0][0], reached[-1]
        waits = [
            (after, start - after)
            for after, (start, _) in zip(reached, times[1:], strict=False)
            if start > after
        ]
        busy = self.end - self.start - sum((length for _, length in waits), timedelta())
        long = [
            (after, length) for after, length in waits if busy and length > max(_SHORTEST_PAUSE, busy / 2)
        ]
        self._ends = [after + length for after, length in long]
        self._saved = [timedelta(), *accumulate(length - busy / 20 for _, length in long)]
        self._length = self.end - self.start - self._saved[-1]
        self.pauses = [
            TimelinePause(self.percent_along_axis(after + busy / 40), length) for after, length in long
        ]

    def percent_along_axis(self, time: datetime) -> float:
        elapsed = time - self.start - self._saved[bisect_right(self._ends, time)]
        return round(100 * (elapsed / self._length), 2) if self._length else 0
