"""Drives `decide` through random histories, beside a model that follows the manual's wording event by event."""

from dataclasses import dataclass, field
from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from runscore_domain.scheduling import Activity, Coverage, Schedule, decide
from tests.support.api import START


@dataclass
class Event:
    is_end: bool
    dated: int
    came_while_on: bool


@dataclass
class History:
    """One session and one evaluator. Only `stored` and `count_before` are what the services would keep."""

    schedule: Schedule
    events: list = field(default_factory=list)
    stored: Coverage = field(default_factory=Coverage)
    count_before: int = 0
    now: int = 0
    arrived: int = 0
    seen: int = 0
    has_job: bool = False
    job_sees: int | None = None
    end_is_waiting: bool = False

    @property
    def is_on(self):
        return self.schedule.off_since is None

    def arrive(self, is_end, dated):
        self.events.append(Event(is_end, dated, self.is_on))
        self.arrived = self.now
        self.end_is_waiting |= is_end and not self.has_job

    def wait(self, seconds):
        self.now += seconds

    def switch(self):
        # Switching is a scheduler's doing, and so that scheduler has looked.
        self.look()
        self.now += 1
        change = {"off_since": at(self.now)} if self.is_on else {"on_since": at(self.now), "off_since": None}
        self.schedule = self.schedule._replace(**change)

    def request(self):
        if self.is_on and self.events and not self.has_job:
            self.has_job, self.end_is_waiting = True, False

    def call(self):
        if self.has_job:
            self.job_sees = len(self.events)

    def record(self):
        if self.job_sees is not None:
            self.seen, self.has_job, self.job_sees = self.job_sees, False, None
            self.stored = self.stored._replace(seen_count=self.seen, known_count=len(self.events))

    @property
    def ended(self):
        return max((event.dated for event in self.events if event.is_end), default=None)

    def expected(self):
        unseen, idle = self.events[self.seen :], self.now - self.arrived
        if self.has_job or not (
            self.is_on and self.schedule.covers_it and unseen and unseen[-1].came_while_on
        ):
            return None
        if self.end_is_waiting:
            return "agent_end"
        is_late = self.ended is not None and any(event.dated <= self.ended for event in unseen)
        if is_late and self.schedule.catch_up_secs and idle >= self.schedule.catch_up_secs:
            return "catch_up"
        if self.schedule.inactivity_timeout_secs and idle >= self.schedule.inactivity_timeout_secs:
            return "inactivity"
        return None

    def look(self):
        if not self.events:
            return
        last_end = max((number for number, event in enumerate(self.events, 1) if event.is_end), default=0)
        activity = Activity(
            event_count=len(self.events),
            arrived_at=at(self.arrived),
            ended_at=at(self.ended),
            new_end=last_end if last_end > self.count_before else 0,
            earliest_unseen_at=at(min((event.dated for event in self.events[self.seen :]), default=None)),
        )
        trigger, coverage = decide(activity, self.stored, self.schedule, self.has_job, at(self.now))
        assert trigger == self.expected()
        if trigger and self.count_before == len(self.events):
            # Nothing is in the outbox, so only the sweep's indexes can have led here.
            assert self.stored.due_when_idle
            assert self.stored.seen_count < self.stored.known_count
            assert self.stored.incomplete or trigger == "inactivity"
        self.stored, self.count_before, self.end_is_waiting = coverage, len(self.events), False
        self.has_job |= trigger is not None


def at(seconds):
    return None if seconds is None else START + timedelta(seconds=seconds)


steps = st.one_of(
    st.tuples(st.just("arrive"), st.booleans(), st.integers(0, 4)),
    st.tuples(st.just("wait"), st.sampled_from([1, 10, 100])),
    st.sampled_from([("look",), ("call",), ("record",)]),
    st.sampled_from([("look",), ("call",), ("record",), ("request",), ("switch",)]),
)
schedules = st.builds(
    Schedule,
    on_since=st.none(),
    off_since=st.none(),
    covers_it=st.sampled_from([True, True, True, False]),
    catch_up_secs=st.sampled_from([0, 10, 150]),
    inactivity_timeout_secs=st.sampled_from([None, 0, 100]),
)


@settings(max_examples=1000)
@given(schedules, st.lists(steps, min_size=8, max_size=40))
def test_a_job_is_made_exactly_when_the_manual_says_however_late_the_scheduler_looks(schedule, story):
    history = History(schedule)
    for name, *arguments in story:
        getattr(history, name)(*arguments)

    # Left alone, it comes to rest after at most the job in flight and one more.
    for _ in range(2):
        for step in (lambda: history.wait(1000), history.look, history.call, history.record):
            step()
    history.look()
    assert not history.has_job
