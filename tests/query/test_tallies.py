"""Aggregates must stay exact whichever of their days are tallied, and whatever changes meanwhile."""

import itertools
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore_domain.scores import histogram_bin
from runscore_store.records import tallies
from tests.support.api import START, event, eventually, session_path
from tests.support.evaluator import Answer, done
from tests.support.servers import sql, with_database
from tests.support.sizes import sized

HOUR = 3600


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-2, 2), min_size=2, max_size=2))
def test_bins_keep_the_order_of_values(values):
    assert histogram_bin(min(values)) <= histogram_bin(max(values))


def test_each_two_decimal_score_has_a_bin_to_itself():
    assert [histogram_bin(number / 100) for number in range(101)] == [number / 100 for number in range(101)]
    assert (histogram_bin(0.8599), histogram_bin(1239)) == (0.85, 1230)


def expected_of(rows):
    values = {key: [row["scores"][key] for row in rows if row["scores"]] for key in ("fine", "round")}
    figures = {"avg": statistics.fmean, "min": min, "max": max, "p50": statistics.median}
    return [
        {
            "key": key,
            "count": len(found),
            **{name: pytest.approx(figure(found), rel=1e-12) for name, figure in figures.items()},
        }
        for key, found in values.items()
        if found
    ]


def check(api, chance):
    everything = api.evaluations()
    newest = {row["session_id"]: row["id"] for row in reversed(everything)}
    for time_field, latest, _ in itertools.product(
        ("started_at", "completed_at"), (True, False), range(sized(2, 4))
    ):
        times = sorted(datetime.fromisoformat(row[time_field]) for row in everything)
        midnight = START.replace(hour=0) + timedelta(days=2)
        start, end = sorted(
            chance.sample([*chance.sample(times, 3), midnight, midnight + timedelta(days=3)], 2)
        )
        query = {"ts_from": start, "ts_to": end, "environment": "x"}
        query = {name: value for name, value in query.items() if chance.random() < 0.6}
        rows = [
            row
            for row in everything
            if query.get("ts_from", times[0])
            <= datetime.fromisoformat(row[time_field])
            <= query.get("ts_to", times[-1])
            and row["environment"] in query.get("environment", "xy")
            and (not latest or newest[row["session_id"]] == row["id"])
        ]
        found = api.read(
            "/v1/evaluations/aggregate",
            **query,
            time_field=time_field,
            latest_per_session=latest,
            bucket="day",
        )
        assert (found["total"], found["sessions"]) == (len(rows), len({row["session_id"] for row in rows}))
        assert found["score_stats"] == expected_of(rows)
        assert sum(bucket["total"] for bucket in found["timeline"]["buckets"]) == len(rows)
        for bucket in found["timeline"]["buckets"]:
            inside = [row for row in rows if row[time_field][:10] == bucket["ts"][:10]]
            assert (bucket["total"], bucket["error"]) == (
                len(inside),
                sum(row["status"] == "error" for row in inside),
            )
            assert bucket["scores"] == {one["key"]: one["avg"] for one in expected_of(inside)}


@pytest.mark.parametrize("seed", range(1, sized(2, 6)))
@pytest.mark.slow
def test_aggregates_are_exact_after_concurrent_writes_re_evaluations_deletions_and_rebuilds(
    start, settings, evaluator, seed
):
    chance, url = random.Random(seed), settings["database_url"]
    evaluator.on_post = lambda _: (
        Answer(status=400)
        if chance.random() < 0.1
        else done(fine=chance.uniform(0.5, 0.53), round=chance.randint(-3, 9) / 4)
    )

    def change(number):
        own = random.Random(f"{seed} {number}")
        name, at = f"s{own.randrange(120)}", own.randrange(7 * 24) * HOUR + own.choice([0, 1800])
        if own.random() < 0.1:
            api.delete(session_path(name))
        else:
            # An earlier event moves the session, and its evaluations, to another day and perhaps environment.
            api.post("/events", json=event("agent_end", at, name, environment=own.choice("xy")))

    for turn in range(2):
        busy = start(evaluator_poll_idle_secs=0.05, evaluator_catch_up_secs=0)
        api = busy
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(change, range(turn * 200, turn * 200 + 200)))
        eventually(lambda busy=busy: not busy.sessions(evaluation_state="queued,evaluating"))
        check(api, chance)
        spread = "UPDATE evaluations SET completed_at = $1::timestamptz + position * interval '23 minutes'"
        sql(url, spread, START)
        eventually(lambda: not sql(url, "SELECT FROM stale_days"))
        busy.stop()

        api = start("ingest", "query")
        check(api, chance)
        for row in chance.sample(api.evaluations(latest_per_session=True), 3):
            api.delete(session_path(row["session_id"]))
        assert with_database(url, tallies.load_stale_days)
        check(api, chance)


def test_a_whole_day_is_read_from_its_tallies(api, settings):
    api.add_run()
    api.result()
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM stale_days"))
    sql(settings["database_url"], "UPDATE tallies SET size = 7")
    assert api.read("/v1/evaluations/aggregate", bucket="day")["total"] == 7
