"""Where organisations share a line they take turns, and one's bad session or failure costs no other."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from runscore_contracts.limits import MIB
from runscore_contracts.messages import SessionEnded
from runscore_domain.errors import UnavailableError
from runscore_ingest import announcing, write_turns
from runscore_ingest.body import MemoryShare
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.messaging.waiting_ends import WaitingEnds
from runscore_scheduler import planning
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import profiling
from tests.support.api import event, eventually
from tests.support.clock import move_clock
from tests.support.evaluators import add
from tests.support.servers import holding, refuse, sql


def test_the_schedulers_line_gives_each_organisation_a_batch_in_turn():
    async def take_all():
        waiting = WaitingEnds()
        for org_id, session_id in [*((1, name) for name in "abcde"), (2, "z")]:
            waiting.add(org_id, session_id)
        return [await waiting.take_next_batch(2) for _ in range(4)]

    assert asyncio.run(take_all()) == [(1, {"a", "b"}), (2, {"z"}), (1, {"c", "d"}), (1, {"e"})]


def test_each_end_of_an_import_is_published_and_another_organisations_does_not_wait_for_them(
    start, monkeypatch
):
    api, published, publish = start(evaluator_poll_idle_secs=3600), [], Broker.publish
    api.add_run("first")
    api.result("first")

    async def note_and_publish(broker, messages):
        published.extend(one for one in messages if isinstance(one, SessionEnded))
        await publish(broker, messages)

    monkeypatch.setattr(announcing, "_ENDS_A_SECOND", 20)
    monkeypatch.setattr(announcing, "_BATCH", 5)
    monkeypatch.setattr(Broker, "publish", note_and_publish)
    with api.new_org("other") as other:
        api.add(*(event("agent_end", 0, str(number)) for number in range(60)))
        other.add_run("theirs")
    api.evaluated(61)
    ended = [one.session_id for one in published]
    assert sorted(ended) == sorted([*map(str, range(60)), "theirs"])
    assert ended[-1] != "theirs"


@pytest.mark.parametrize(
    ("has_company", "events", "at_once"), [(False, 9000, 4), (True, 9000, 1), (True, 50, 10)]
)
def test_an_organisation_has_fewer_events_under_way_while_another_is_sending(
    monkeypatch, has_company, events, at_once
):
    monkeypatch.setattr(write_turns, "_IS_ACTIVE_FOR_SECS", 600)
    turns, counts = write_turns.WriteTurns(), [0]

    async def write():
        async with turns.turn_for(Scope(1), events):
            counts.append(counts[-1] + 1)
            await asyncio.sleep(0)
            counts.append(counts[-1] - 1)

    async def write_many():
        await asyncio.gather(*(write() for _ in range(20)))

    if has_company:
        turns.note_request(Scope(2))
    asyncio.run(write_many())
    assert (max(counts), len(counts)) == (at_once, 41)


def test_an_organisation_that_has_filled_the_memory_budget_leaves_room_for_another():
    with ExitStack() as requests:

        def receive(org_id):
            requests.enter_context(MemoryShare(Scope(org_id), 64 * MIB)).reserve_bytes(MIB)

        for _ in range(160):
            receive(1)
        with pytest.raises(UnavailableError):
            receive(1)
        receive(2)


def test_the_sweep_reaches_a_short_outbox_before_it_finishes_a_long_one(
    start, settings, evaluator, monkeypatch
):
    monkeypatch.setattr(planning, "_BATCH", 4)
    api = start("ingest", "query", nats_prefix="unheard", allowed_urls=evaluator.url)
    with api.new_org("other") as other:
        for one in (api, other):
            add(one, "own", evaluator.url)
        api.add(*(event("agent_end", 0, f"a{number}") for number in range(20)))
        other.add(event("agent_end", 0, "z"))
    start("scheduler", evaluator_endpoint=None, allowed_urls=evaluator.url)
    url = settings["database_url"]
    eventually(lambda: not sql(url, "SELECT FROM session_changes"))
    in_order = sql(url, "SELECT session_id FROM jobs WHERE evaluator = 'own' ORDER BY xmin::text::bigint")
    assert [name for (name,) in in_order].index("z") <= 4


def test_one_organisations_stuck_requests_leave_connections_for_another(start, settings):
    api, url = start("ingest", "query"), settings["database_url"]
    api.add(event("note"))
    waits = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with api.new_org("other") as other, ThreadPoolExecutor(16) as pool:
        with holding(url, "SELECT FROM sessions FOR UPDATE"):
            stuck = [
                pool.submit(api.add, event("note", number, text="x" * 10_000)) for number in range(1, 13)
            ]
            stuck += [pool.submit(api.delete, "/v1/sessions/s1") for _ in range(4)]
            eventually(lambda: len(sql(url, waits)) >= 7 + 2)
            other.add(event("note"))
            assert other.delete("/v1/sessions/s1").json() == {"deleted": 1}
            assert not any(request.done() for request in stuck)
        for request in stuck:
            request.result()


def test_a_session_that_cannot_be_read_costs_only_itself_and_is_shown_to_its_organisation(
    start, settings, monkeypatch
):
    monkeypatch.setattr(profiling, "SESSIONS_AT_ONCE", 2)
    api, url = start("ingest", "query", wait_scale=0.02), settings["database_url"]
    with api.new_org("other") as other:
        for one in (api, other):
            one.add(
                *(event("agent_start", at, name, user_id=name) for at, name in enumerate(["a", "b", "bad"]))
            )
        spoil = "UPDATE events SET payload = replace(payload, $1, $2) WHERE org_id = 1 AND session_id = 'bad'"
        sql(url, spoil, "timestamp", "spoilt")
        sql(url, "UPDATE sessions SET has_profile = false, user_id = NULL, traits = '{}'")
        eventually(
            lambda: (
                (api.read("/v1/events/user_ids"), len(other.read("/v1/events/user_ids"))) == (["a", "b"], 3)
            )
        )
        (fault,) = eventually(lambda: api.read("/v1/status")["faults"])
        assert fault["cause"] == "1 session could not be read, such as 'bad'"
        assert other.read("/v1/status")["faults"] == []
    assert api.post("/v1/prune?user_id=a").json()["deleted"] == 1
    assert api.post("/v1/prune?user_id=bad&dry_run=true").json()["remaining"] == 1

    sql(url, spoil, "spoilt", "timestamp")
    move_clock(url, hours=2)
    eventually(
        lambda: api.read("/v1/events/user_ids") == ["b", "bad"] and not api.read("/v1/status")["faults"]
    )


def test_retention_that_fails_for_one_organisation_goes_on_for_the_next(start, settings):
    api, url = start("ingest", "query"), settings["database_url"]
    refuse(url, "deleted_rows", "NEW.org_id = 1")
    with api.new_org("other") as other:
        for one in (api, other):
            one.add(event("note"))
        sql(url, "UPDATE sessions SET arrived_at = now() - interval '9 days'")
        sql(url, "UPDATE orgs SET retention_days = 1 WHERE id = 1")
        sql(url, "UPDATE orgs SET retention_days = 1 WHERE id > 1")
        start("scheduler", wait_scale=0.02)
        eventually(lambda: not other.sessions())
        (fault,) = eventually(lambda: api.read("/v1/status")["faults"])
        assert (fault["work"], other.read("/v1/status")["faults"]) == ("pruning by retention", [])
