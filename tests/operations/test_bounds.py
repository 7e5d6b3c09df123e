"""Clients that stall or go away, and inputs that are very large, cost the others little."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from runscore_cli.files import event_files
from runscore_contracts.limits import MAX_SCORE_COLUMNS, MAX_SCORE_KEYS, MIB
from runscore_query.web import downloads
from tests.support.api import event, eventually, lines
from tests.support.evaluator import done
from tests.support.servers import holding, refuse, sql
from tests.support.stalling import stalled, stalled_upload


def test_stalled_readers_of_an_export_hold_a_bounded_budget_and_are_cut_off(start, monkeypatch):
    monkeypatch.setattr(downloads, "_STALLED_AFTER_SECS", 2)
    api = start("ingest", "query")
    api.add(event("note", text="x" * 12 * MIB), event("note", session_id="small"))
    with ExitStack() as open_ones:
        for _ in range(6):
            open_ones.enter_context(stalled(api, "GET /v1/sessions/s1/export"))
        eventually(lambda: len(downloads._held) == 4)
        assert api.export("small").status_code == 200
        assert len(api.export().json()["events"]) == 1
        eventually(lambda: not downloads._held)


def test_stalled_uploads_leave_room_for_small_events(start):
    api = start("ingest", "query")
    with ExitStack() as open_ones:
        for _ in range(45):
            open_ones.enter_context(stalled_upload(api, 4 * MIB))
        eventually(
            lambda: api.post("/events", content=lines(event("note", text="x" * MIB))).status_code == 503
        )
        api.add(event("note"))


def test_a_read_that_is_given_up_stops_in_postgres(start, settings):
    api, url = start("query"), settings["database_url"]
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
    with holding(url, "LOCK TABLE events"):
        with stalled(api, "GET /v1/events?search=nothing"):
            eventually(lambda: sql(url, waiting))
        eventually(lambda: not sql(url, waiting), 20)
    assert api.events() == []


def test_the_csv_has_a_limit_on_its_columns_and_keeps_the_scores_past_it(api, evaluator, signed_in):
    evaluator.on_post = lambda call: done(
        usual=1, **{f"{call.json['session_id']}{n:03}": n for n in range(300)}
    )
    api.add_run("a")
    api.add_run("b")
    api.evaluated(2)
    rows = list(csv.DictReader(io.StringIO(signed_in(api).get("/sessions.csv").text.removeprefix("\ufeff"))))
    assert sum(name.startswith("score:") for name in rows[0]) == MAX_SCORE_COLUMNS
    assert {row["score:usual"] for row in rows} == {"1"}
    assert sum(len(json.loads(row["scores past the limit of 500 columns"])) for row in rows) == 101


def test_statistics_and_pages_keep_to_the_commonest_keys_and_say_so(api, evaluator, signed_in):
    def answer(call):
        made_up = {f"{call.json['session_id']}{n:04}": n or "text" for n in range(MAX_SCORE_KEYS + 1)}
        return done(usual=1, **made_up)

    evaluator.on_post = answer
    for name in "ab":
        api.add_run(name, release=name)
    api.evaluated(2)
    found = api.read("/v1/evaluations/aggregate", featured_keys="b1000")
    keys = [one["key"] for one in found["score_stats"] + found["category_stats"]]
    assert (len(keys), found["keys_left_out"]) == (MAX_SCORE_KEYS, MAX_SCORE_KEYS + 3)
    assert {"usual", "b1000"} <= set(keys)

    sides = {"by": "release", "baseline": "a", "candidate": "b"}
    reasons = api.read("/v1/evaluations/compare", **sides)["gate"]["reasons"]
    assert len(reasons) == 21
    assert reasons[0].startswith("1,003 rarer score key(s) are left out, past the limit of 1,000")
    chosen = api.read("/v1/evaluations/compare", **sides, featured_keys="usual,mistyped")
    assert ([one["key"] for one in chosen["scores"]], chosen["not_compared"]) == (["usual"], {})
    assert "featured_keys names mistyped, which neither side has" in chosen["gate"]["reasons"]
    browser = signed_in(api)
    assert "2 scores not shown, past the limit of 1,000" in browser.get("/sessions/a").text
    assert "994 more" in browser.get("/results").text
    assert len(api.result("a")["scores"]) == MAX_SCORE_KEYS + 2


@pytest.mark.parametrize(
    "written",
    [
        lambda events: "\r\n".join(map(json.dumps, events)),
        json.dumps,
        lambda events: json.dumps(events, indent=1),
    ],
)
def test_a_file_is_read_in_full_batches_wherever_a_read_ends(tmp_path, monkeypatch, written):
    monkeypatch.setattr(event_files, "_READ_BYTES", 5003)
    events = [event("note", n, text='} ] {"\\' * (n % 40), nested=[{"a": [n]}]) for n in range(600)]
    (path := tmp_path / "events").write_text(text := written(events), newline="")
    with path.open("rb") as file:
        batches = list(event_files.read_batches(file))
    assert [json.loads(record.text) for batch in batches for record in batch] == events
    assert len(text) / 12_000 < len(batches) <= len(text) / 4000
    assert text.splitlines()[batches[-1][-1].line - 1].strip()[:1] in "[{"


def test_small_requests_at_once_each_get_their_own_answer_and_one_that_fails_costs_no_other(start, settings):
    api = start("ingest", "query")
    refuse(settings["database_url"], "events", "NEW.session_id = 'refused'")
    bodies = [lines(event("note", n % 40, f"s{n % 5}")) for n in range(80)]
    bodies[10:10] = [b"nonsense", lines(event("note", session_id="refused")), lines(*[event("twice")] * 2)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(
            pool.map(lambda body: api.post("/events", content=body, headers={"Connection": "close"}), bodies)
        )
    assert [one.status_code for one in answers] == [200] * 10 + [400, 500] + [200] * 71
    assert (len(api.events()), sum(one["event_count"] for one in api.sessions())) == (42, 42)
