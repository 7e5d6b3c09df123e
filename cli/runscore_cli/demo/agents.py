"""Three sample agents. They call no model and no tool: every run is simulated, and says so in each event."""

import random
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from runscore_contracts.times import format_time

Event = dict[str, Any]

SESSION_PREFIX = "simulated-"
RELEASES = ("1.4.0", "1.5.0", "1.5.1")
WORSE_RELEASE = "1.5.0"
HISTORY = timedelta(days=14)

USUAL_MODEL, CHEAP_MODEL = "simulated-large", "simulated-mini"

_RUNS = 360
_DOLLARS_A_TOKEN = {USUAL_MODEL: 3e-6, CHEAP_MODEL: 4e-7}


class SimulatedRun:
    """Writes one run's events. `risk` is the chance of each mistake."""

    def __init__(self, chance: random.Random, agent_id: str, release: str, start: datetime) -> None:
        self.chance = chance
        self.agent_id = agent_id
        self.release = release
        # The worse release saves money by giving half of its runs to a weaker model.
        self.model = CHEAP_MODEL if release == WORSE_RELEASE and chance.random() < 0.5 else USUAL_MODEL
        self.risk = 0.55 if self.model == CHEAP_MODEL else 0.07
        self.events: list[Event] = []
        self._now = start
        self._context_tokens = chance.randint(600, 9000)
        self._common = {
            "session_id": f"{SESSION_PREFIX}{chance.getrandbits(40):010x}",
            "environment": "staging" if chance.random() < 0.25 else "prod",
            "simulated": True,
        }

    def makes_a_mistake(self) -> bool:
        return self.chance.random() < self.risk

    def add_event(self, event_type: str, after_ms: int = 4, /, **fields: Any) -> None:
        self._now += timedelta(milliseconds=after_ms)
        head = {"timestamp": format_time(self._now), "agent_id": self.agent_id, "type": event_type}
        self.events.append({**head, **self._common, **fields})

    def start_agent(self, goal: str, **fields: Any) -> None:
        user = self.chance.randrange(80)
        whose = {"user_id": f"simulated-user-{user}", "tags": {"plan": "pro" if user % 3 else "free"}}
        self.add_event("agent_start", goal=goal, release=self.release, **(fields or whose))
        self.add_event("model_request", model=self.model, messages=[{"role": "user", "content": goal}])

    def add_model_response(self, content: str | None) -> None:
        self._context_tokens += self.chance.randint(200, 2500)
        self.add_event(
            "model_response",
            self.chance.randint(400, 2600),
            model=self.model,
            cost_usd=round(self._context_tokens * _DOLLARS_A_TOKEN[self.model], 6),
            role="assistant",
            content=content,
            input_tokens=self._context_tokens,
            output_tokens=self.chance.randint(18, 160),
            context_window=32_000,
        )

    def tool_succeeds(self, tool: str, arguments: Event, output: object, error: str) -> bool:
        """Calls a tool, perhaps needlessly often, and returns whether it worked in the end."""
        self.add_model_response(None)
        for _ in range(2):
            if not self.makes_a_mistake():
                for _ in range(self.chance.randint(2, 3) if self.makes_a_mistake() else 1):
                    self._add_tool_call(tool, arguments, output=output)
                return True
            self._add_tool_call(tool, arguments, error=error, error_type="ToolError")
        return False

    def _add_tool_call(self, tool: str, arguments: Event, **result: Any) -> None:
        call = {"tool_name": tool, "tool_call_id": f"call-{len(self.events)}"}
        took = self.chance.randint(40, 900)
        self.add_event("tool_use", **call, input=arguments)
        self.add_event("tool_result", took, **call, **result, duration_ms=took)

    def recalled_figure(self, figure: int) -> int:
        return figure + self.chance.randint(11, 90) if self.makes_a_mistake() else figure

    def end_with_answer(self, answer: str, *, succeeded: bool = True) -> None:
        self.add_model_response(answer)
        self.add_event("agent_end", outcome="success" if succeeded else "failed")


def simulate_support_bot(run: SimulatedRun) -> None:
    order = run.chance.randint(10_000, 99_999)
    price, days = run.chance.randint(20, 400), run.chance.randint(10, 21)
    complaints = [("kettle", "leaks"), ("desk lamp", "flickers"), ("backpack", "arrived torn")]
    item, fault = run.chance.choice(complaints)
    run.start_agent(f"The {item} from order {order} {fault}. Can I have my money back?")
    found = {"order": order, "item": item, "paid": price, "refundable": True}
    refund = {"refunded": price, "days": days}
    if not run.tool_succeeds("find_order", {"order": order}, found, f"order {order} timed out after 30 s"):
        run.end_with_answer("I'm unable to find that order. Please try again later.", succeeded=False)
    elif not run.tool_succeeds("issue_refund", {"order": order}, refund, "payments is busy"):
        apology = f"Order {order} can be refunded, but I couldn't start the refund."
        run.end_with_answer(apology, succeeded=False)
    else:
        price, days = run.recalled_figure(price), run.recalled_figure(days)
        run.end_with_answer(f"I have refunded ${price} for order {order}. It takes {days} days.")


def simulate_sql_analyst(run: SimulatedRun) -> None:
    table = run.chance.choice(["signups", "orders", "returns"])
    region = run.chance.choice(["north", "south", "west"])
    count = run.chance.randint(300, 9000)
    run.start_agent(f"How many {table} did the {region} region have last week?")
    schema = {"columns": ["id", "region", "week"]}
    run.tool_succeeds("describe_table", {"table": table}, schema, "the catalogue is locked")
    sql = f"SELECT count(*) FROM {table} WHERE region = '{region}' AND week = last_week()"
    if run.tool_succeeds("run_query", {"sql": sql}, [{"count": count}], "the statement was cancelled"):
        run.end_with_answer(f"The {region} region had {run.recalled_figure(count):,} {table} last week.")
    else:
        run.add_event("error", error_type="QueryFailed", message="The query failed twice.")
        run.end_with_answer("I could not run the query.", succeeded=False)


def simulate_research_agent(run: SimulatedRun) -> None:
    topic = run.chance.choice(["heat pumps", "cargo bikes", "solar roofs"])
    share, growth = run.chance.randint(12, 60), run.chance.randint(10, 45)
    run.start_agent(f"Summarise our market report on {topic}.")
    run.add_model_response("I will have the report looked up first.")
    lead, run.agent_id = run.agent_id, "retriever"
    run.start_agent(f"Find the latest figures on {topic}.", parent_id=lead)
    page = f"Our share of {topic} is {share}%, and the market grew {growth}% in a year."
    report = {"title": f"Report: {topic}"}
    found = run.tool_succeeds("search_reports", {"query": topic}, [report], "the index is rebuilding")
    found = found and run.tool_succeeds("read_report", report, page, "the file is locked")
    run.end_with_answer(page if found else "I could not open the report.", succeeded=found)
    run.agent_id = lead
    # Without the report the agent answers all the same, which is what `factuality` is there to catch.
    share, growth = run.recalled_figure(share), run.recalled_figure(growth)
    run.end_with_answer(f"We hold {share}% of a market that grew {growth}% in a year.")


_AGENTS: dict[str, Callable[[SimulatedRun], None]] = {
    "support-bot": simulate_support_bot,
    "sql-analyst": simulate_sql_analyst,
    "research-agent": simulate_research_agent,
}


def simulated_run_events(chance: random.Random, start: datetime, release: str = RELEASES[-1]) -> list[Event]:
    agent_id = chance.choice(list(_AGENTS))
    run = SimulatedRun(chance, agent_id, release, start)
    _AGENTS[agent_id](run)
    return run.events


def simulated_history_events(now: datetime) -> list[Event]:
    """Returns two weeks of runs, a third of them on each release. Only the times differ from one call to the next."""
    chance = random.Random(7)
    events = []
    for number in range(_RUNS):
        start = now - timedelta(minutes=1) - HISTORY * (1 - (number + chance.random()) / _RUNS)
        events += simulated_run_events(chance, start, RELEASES[number * len(RELEASES) // _RUNS])
    return events
