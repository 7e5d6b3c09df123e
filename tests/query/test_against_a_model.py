"""Lists, pages and aggregates must equal a plain Python computation over the same runs."""

import itertools
import statistics
from collections import Counter
from datetime import datetime, timedelta

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import START, event, eventually
from tests.support.servers import sql
from tests.support.sizes import sized

HOUR = 3600
KEYS = ["a", "b:c"]
numbers = st.sampled_from([0, 0.25, 0.5, 1, -3, 40]) | st.floats(-1e6, 1e6)
replies = st.just({"status": "error", "error": "no"}) | st.fixed_dictionaries(
    {
        "status": st.just("done"),
        "scores": st.dictionaries(st.sampled_from(KEYS), numbers | st.sampled_from([None, "x", True])),
    }
)
# Few distinct times, so that most rows tie with another.
runs = st.lists(
    st.fixed_dictionaries(
        {
            "hour": st.integers(0, 3),
            "environment": st.sampled_from("xy"),
            "replies": st.lists(replies, max_size=2),
        }
    ),
    min_size=3,
    max_size=8,
)
bound = st.sampled_from(["", 0, 0.25, 0.5, 1])
queries = st.fixed_dictionaries(
    {"latest_per_session": st.booleans()},
    optional={
        "environment": st.sampled_from(["x", "y", "x,y"]),
        "status": st.sampled_from(["done", "error"]),
        "range": st.tuples(st.sampled_from(KEYS), bound, bound),
        "ts_from": st.integers(0, 2).map(lambda hour: START + timedelta(hours=hour)),
        "ts_to": st.integers(1, 3).map(lambda hour: START + timedelta(hours=hour)),
    },
)


def number(row, key):
    """Returns the score as a number, or None. A yes or a no counts as 1 or 0."""
    value = row["scores"].get(key)
    return float(value) if isinstance(value, int | float) else None


def matches(row, query):
    key, low, high = query.get("range", (None, "", ""))
    value = number(row, key)
    return (
        (row["latest"] or not query["latest_per_session"])
        and row["environment"] in query.get("environment", "xy")
        and row["status"] == query.get("status", row["status"])
        and query.get("ts_from", row["started_at"])
        <= row["started_at"]
        <= query.get("ts_to", row["started_at"])
        and (
            key is None
            or (value is not None and (low == "" or value >= low) and (high == "" or value <= high))
        )
    )


def numbers_by_key(rows):
    found = {key: [value for row in rows if (value := number(row, key)) is not None] for key in KEYS}
    return {key: values for key, values in found.items() if values}


def close(value):
    return pytest.approx(value, rel=1e-12, abs=1e-8)


class World:
    """One example's sessions, told from the others' by their agent."""

    def __init__(self, api, agent):
        self.api, self.agent, self.rows = api, agent, []
        self._newcomers = itertools.count()

    def score(self, runs):
        for turn in range(2):
            for index, run in enumerate(runs):
                where = {
                    "session_id": f"{self.agent}-{index}",
                    "agent_id": self.agent,
                    "environment": run["environment"],
                }
                self.api.add(event("agent_start", run["hour"] * HOUR, **where))
                for reply in run["replies"][turn : turn + 1]:
                    self.api.add(event("agent_end", run["hour"] * HOUR, **where, reply=reply, turn=turn))
                    facts = {
                        "started_at": START + timedelta(hours=run["hour"]),
                        "latest": turn == len(run["replies"]) - 1,
                    }
                    self.rows.append({"scores": {}, **reply, **where, **facts, "event_count": turn + 2})
            self.api.evaluated(len(self.rows), agent_id=self.agent)

    def pages(self, name, key, **params):
        """Reads a list two rows at a time, while a session that ties with others arrives between the pages."""
        rows, params = [], {"agent_id": self.agent, "limit": 2, **params}
        while True:
            page = self.api.read(f"/v1/{name}", **params)
            rows += [row for row in page[name] if "new" not in row["session_id"]]
            if page["next_cursor"] is None:
                return [key(row) for row in rows]
            params["cursor"] = page["next_cursor"]
            if (count := next(self._newcomers)) % 3 == 0:
                reply = {"status": "done", "scores": {"a": 0.5}}
                self.api.add(
                    event(
                        "agent_end",
                        count % 4 * HOUR,
                        f"{self.agent}-new{count}",
                        agent_id=self.agent,
                        reply=reply,
                    )
                )


def check_aggregate(aggregate, rows):
    statuses = Counter(row["status"] for row in rows)
    assert (aggregate["total"], aggregate["sessions"]) == (
        len(rows),
        len({row["session_id"] for row in rows}),
    )
    assert aggregate["status_counts"] == {status: statuses[status] for status in ("done", "error", "timeout")}
    assert aggregate["score_stats"] == [
        {
            "key": key,
            "count": len(values),
            "avg": close(statistics.fmean(values)),
            "min": min(values),
            "max": max(values),
            "p50": close(statistics.median(values)),
        }
        for key, values in numbers_by_key(rows).items()
    ]
    assert sum(bucket["total"] for bucket in aggregate["timeline"]["buckets"]) == len(rows)
    for bucket in aggregate["timeline"]["buckets"]:
        inside = [row for row in rows if row["started_at"] == datetime.fromisoformat(bucket["ts"])]
        assert (bucket["total"], bucket["error"]) == (
            len(inside),
            sum(row["status"] == "error" for row in inside),
        )
        assert bucket["scores"] == {
            key: close(statistics.fmean(values)) for key, values in numbers_by_key(inside).items()
        }


def as_params(query):
    params = {name: value for name, value in query.items() if name != "range"}
    return params | ({"score_filters": "{}:{}..{}".format(*query["range"])} if "range" in query else {})


def test_every_read_agrees_with_the_model(api, evaluator, settings):
    evaluator.on_post = lambda call: call.json["events"][-1]["payload"]["reply"]
    database_url = settings["database_url"]
    agents = (f"agent{count}" for count in itertools.count())

    @hypothesis.settings(max_examples=sized(8, 40))
    @given(runs, st.lists(queries, min_size=3, max_size=4))
    def check(runs, queries):
        world = World(api, next(agents))
        world.score(runs)
        sql(database_url, "UPDATE evaluations SET completed_at = date_trunc('minute', completed_at)")
        in_order = [(row["session_id"], row["event_count"]) for row in api.evaluations(agent_id=world.agent)]
        expected = [[row for row in world.rows if matches(row, query)] for query in queries]

        for query, rows in zip(queries, expected, strict=True):
            params = {
                **as_params(query),
                "time_field": "started_at",
                "agent_id": world.agent,
                "bucket": "hour",
            }
            check_aggregate(api.read("/v1/evaluations/aggregate", **params), rows)

        for query, rows in zip(queries, expected, strict=True):
            params = as_params(query)
            listed = world.pages(
                "evaluations",
                lambda row: (row["session_id"], row["event_count"]),
                **params,
                time_field="started_at",
            )
            wanted = {(row["session_id"], row["event_count"]) for row in rows}
            assert listed == [row for row in in_order if row in wanted]

            evaluated = "latest" if params.pop("latest_per_session") else "any"
            behind = sorted({(row["started_at"], row["session_id"]) for row in rows}, reverse=True)
            assert world.pages("sessions", lambda row: row["session_id"], **params, evaluated=evaluated) == [
                name for _, name in behind
            ]

        events = world.pages("events", lambda row: (row["ts"], row["id"]))
        assert events == sorted(set(events), reverse=True)
        assert len(events) == len(runs) + len(world.rows)
        eventually(lambda: not api.jobs())

    check()
