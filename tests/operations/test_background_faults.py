"""One bad item or error costs only itself: it is logged, shown if it lasts, and ends no process."""

import json
import os
import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.support.api import ADMIN_KEY, Api, event, eventually
from tests.support.clock import move_clock
from tests.support.evaluator import FakeEvaluator, done
from tests.support.servers import holding, refuse, sql
from tests.support.spans import chat, export


def doctor(commands, api):
    finished = commands.run("doctor", "--json", runscore_url=api.url, runscore_key=ADMIN_KEY)
    findings = json.loads(finished.stdout)["findings"]
    return " | ".join(f"{one['detail']} {one['fix']}" for one in findings if one["verdict"] == "FAIL")


@pytest.mark.parametrize("depth", [300, 600, 5000])
@pytest.mark.parametrize("has_root", [True, False])
def test_a_span_nested_too_deeply_loses_only_that_content(start, depth, has_root):
    api = start(otlp_quiet_secs=0.2)
    deep = (
        '[{"role":"user","parts":[{"type":"text","content":'
        + '{"content":' * depth
        + "1"
        + "}" * depth
        + "}]}]"
    )
    spans = [chat(2, 1, gen_ai__input__messages=deep, gen_ai__system_instructions=deep[24:-2])]
    spans += [chat(1, None, tokens=None)] * has_root
    assert api.post("/v1/traces", json=export(*spans)).status_code == 200
    (session,) = eventually(api.sessions)
    assert session["input_tokens"] == 10
    assert api.is_ready()


def test_a_trace_that_cannot_be_released_is_logged_and_holds_up_no_other(start, settings, caplog):
    url = settings["database_url"]
    refuse(url, "events", "NEW.session_id = 'bad'")
    api = start(otlp_quiet_secs=1)
    spans = [chat(2, 1, trace=digit * 32, session__id=name) for digit, name in (("1", "bad"), ("2", "good"))]
    api.post("/v1/traces", json=export(*spans))
    assert [row["session_id"] for row in eventually(api.sessions)] == ["good"]
    eventually(lambda: f"the trace {'1' * 32} cannot be released" in caplog.text)
    sql(url, "DROP TRIGGER refusing ON events")
    eventually(lambda: len(api.sessions()) == 2)


def test_the_services_go_on_while_their_statements_are_cancelled(commands, settings):
    settings |= {"alert_check_secs": 0.1, "evaluator_request_timeout_ms": 2000, "evaluator_max_attempts": 100}
    processes = commands.serve("ingest", "scheduler", "dispatcher", "query", **settings)
    url = settings["database_url"]
    with Api(processes[0].url) as ingest, Api(processes[-1].url) as query:
        ingest.add(*(event("agent_end", session_id=f"s{number}") for number in range(200)))
        cancelled = 0
        for table in ("session_changes", "jobs", "coverage", "evaluators", "stale_days", "turns", "traces"):
            # A statement that waits for a lock is sure to be running when it is cancelled.
            with holding(url, f"LOCK TABLE {table}"):
                time.sleep(0.5)
                waiting = (
                    "FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
                )
                cancelled += len(sql(url, f"SELECT pg_cancel_backend(pid) {waiting}"))
        assert cancelled >= 4
        assert {row["status"] for row in query.evaluated(200)} == {"done"}
    assert [process.poll() for process in processes] == [None] * 4
    assert "canceling statement" in processes[1].log.read_text()


def test_work_that_keeps_failing_in_another_process_is_named_by_doctor_until_it_is_mended(
    commands, start, settings
):
    url = settings["database_url"]
    refuse(url, "tallies", "true")
    (scheduler,) = commands.serve("scheduler", **settings, wait_scale=0.2)
    api = start("ingest", "dispatcher", "query")
    api.add_run()
    api.result()
    eventually(lambda: api.read("/v1/status")["faults"])
    assert "rebuilding tallies has been failing" in doctor(commands, api)
    assert scheduler.log.read_text().count("rebuilding tallies failed") == 1
    with Api(scheduler.url) as probe:
        assert probe.is_ready()
    sql(url, "DROP TRIGGER refusing ON tallies")
    eventually(lambda: not api.read("/v1/status")["faults"])


def test_a_session_that_cannot_be_planned_holds_up_no_other_and_shows_in_ready(start, settings):
    url = settings["database_url"]
    refuse(url, "jobs", "NEW.session_id = 'bad'")
    api = start(wait_scale=0.2)
    api.add(*(event("agent_end", session_id=name) for name in ("a", "bad", "c")))
    assert sorted(row["session_id"] for row in api.evaluated(2)) == ["a", "c"]
    eventually(lambda: api.get("/ready").json().get("check") == "work")
    assert "the sweep" in api.get("/ready").json()["error"]
    sql(url, "DROP TRIGGER refusing ON jobs")
    assert api.result("bad")["trigger"] == "agent_end"
    eventually(api.is_ready)


class SocksProxy(socketserver.ThreadingTCPServer):
    """Passes every connection to one loopback port, whatever was asked for."""

    daemon_threads = True

    def __init__(self, to_port):
        super().__init__(("127.0.0.1", 0), None)
        self.to_port = to_port
        self.connections = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        self.connections += 1
        client.recv(16)
        client.sendall(b"\x05\x00")
        client.recv(300)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.to_port)) as server:
            threading.Thread(target=relay, args=(server, client), daemon=True).start()
            relay(client, server)


def relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


@pytest.fixture
def alerting(start, settings, evaluator, monkeypatch):
    """An API with an alert about to start, and the receiver of its webhook."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    evaluator.on_post = done(tone=0)
    api = start("ingest", "dispatcher", "query")
    api.add(*(event("agent_end", session_id=f"s{number}") for number in range(5)))
    definition = {"alerts": ["threshold"], "filters": {"window": "all"}}
    api.post("/v1/dashboards", json={"name": "d", "definition": definition})
    with FakeEvaluator() as hook:
        settings |= {
            "alert_webhook_urls": hook.url,
            "alert_webhook_secret": "secret",
            "alert_check_secs": 0.1,
        }
        yield api, hook


def test_webhooks_go_through_a_socks_proxy(commands, settings, alerting):
    _, hook = alerting
    with SocksProxy(hook.server_port) as proxy:
        commands.serve("scheduler", **settings, all_proxy=f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert eventually(lambda: hook.posts)[0].json["type"] == "alert.started"
        assert proxy.connections
        proxy.shutdown()


def test_a_proxy_that_cannot_be_used_is_named_and_stops_no_scoring(commands, settings, alerting):
    api, hook = alerting
    (scheduler,) = commands.serve(
        "scheduler", **settings, wait_scale=0.2, all_proxy="socks4://user:hunter2@127.0.0.1:1"
    )
    api.evaluated(5)
    eventually(lambda: api.read("/v1/status")["faults"])
    assert "ALL_PROXY" in doctor(commands, api)
    assert ("hunter2" in scheduler.log.read_text(), hook.posts) == (False, [])


def test_a_write_that_meets_a_full_disk_is_told_to_retry_and_doctor_says_to_free_space(
    start, settings, commands
):
    api = start(wait_scale=0.2)
    refuse(settings["database_url"], "events", "true", "disk_full")
    refused = api.post("/events", json=event("note"))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    eventually(lambda: api.read("/v1/status")["faults"])
    said = doctor(commands, api)
    assert ("Free some space" in said, "Start Postgres" in said) == (True, False)


@pytest.mark.slow
def test_a_scheduler_without_the_endpoint_stops_nothing_while_another_has_it(start, settings):
    api = start("ingest", "dispatcher", "query")
    uninformed = start("query", evaluator_endpoint=None)
    healthy = start("scheduler")
    start("scheduler", evaluator_endpoint=None)
    for number in range(10):
        api.add_run(f"beside-{number}")
    api.evaluated(10)

    # The one that has it is restarted, and the other stands in meanwhile.
    healthy.stop()
    api.add_run("meanwhile")
    api.result("meanwhile")

    def is_off():
        move_clock(settings["database_url"], seconds=10)
        return uninformed.read("/v1/status")["evaluator"]["endpoint"] is None

    eventually(is_off)
    api.add_run("history")
    assert uninformed.state("history") == "no_evaluator"

    start("scheduler")
    api.add_run("again")
    api.result("again")
    assert uninformed.state("history") == "open"


@pytest.mark.slow
def test_a_new_endpoint_takes_over_when_the_last_scheduler_with_the_old_one_has_gone(start, evaluator):
    api = start("query", evaluator_endpoint=None)
    old = start("scheduler")
    with FakeEvaluator() as other:
        other.on_config = {"inactivity_timeout_secs": 77}
        start("scheduler", evaluator_endpoint=other.url)
        eventually(lambda: other.config_reads)
        assert api.read("/v1/status")["evaluator"]["endpoint"] == evaluator.url
        old.stop()
        eventually(lambda: api.read("/v1/status")["evaluator"]["inactivity_timeout_secs"] == 77)
        assert api.read("/v1/status")["evaluator"]["endpoint"] == other.url


@pytest.mark.parametrize("no_proxy", ["fd00::/8,[::1],127.0.0.1", "*"])
def test_no_proxy_may_name_ipv6_addresses(commands, settings, alerting, no_proxy):
    _, hook = alerting
    commands.serve("scheduler", **settings, all_proxy="http://127.0.0.1:1", no_proxy=no_proxy)
    assert eventually(lambda: hook.posts)[0].json["type"] == "alert.started"


def test_a_read_only_postgres_is_named_while_reads_go_on(start, settings, commands):
    url = settings["database_url"]
    sql(url, f"ALTER DATABASE {urlsplit(url).path[1:]} SET default_transaction_read_only = on")
    ingest, query = start("ingest", wait_scale=0.2), start("query", wait_scale=0.2)
    assert ingest.get("/ready").json()["error"] == "database: Postgres is read-only"
    assert query.evaluations() == []
    eventually(lambda: query.read("/v1/status")["faults"])
    assert "Point DATABASE_URL at the primary" in doctor(commands, query)
