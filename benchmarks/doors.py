"""The same simulated conversations in by every door, and out again by the command line."""

import csv
import json
import random
import statistics
import time

import grpc

import runscore
from benchmarks import workloads
from benchmarks.rig import post_all, warm_up
from runscore_cli.local.server import free_port
from runscore_contracts.limits import MIB
from tests.support import spans
from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.running import Commands
from tests.support.servers import sql

_RUNS, _TURNS = 400, 10
_WORDS = [
    "the",
    "a",
    "my",
    "your",
    "order",
    "refund",
    "flight",
    "seat",
    "please",
    "can",
    "you",
    "check",
    "change",
    "cancel",
    "was",
    "is",
    "not",
    "to",
    "for",
    "on",
    "14",
    "March",
    "2026",
    "thanks,",
    "sorry.",
    "it\u2019s",
    "Malmö",
    "café",
    "東京",
    '"economy"',
    "$129.50",
    "#48213",
    "booking",
    "card",
    "key",
    "total\n",
]
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def _turns(number):
    """Each request has the whole conversation so far. Gives it, the reply and a tool's result."""
    chance = random.Random(number)

    def prose(words):
        return " ".join(chance.choices(_WORDS, k=words))

    messages = [{"role": "system", "content": prose(400)}]
    for _ in range(_TURNS):
        messages = [*messages, {"role": "user", "content": prose(30)}]
        reply = prose(60)
        yield (
            messages,
            reply,
            {"items": [{"id": chance.randrange(10**6), "note": prose(8)} for _ in range(5)]},
        )
        messages = [*messages, {"role": "assistant", "content": reply}]


def _events_of(number):
    yield "agent_start", {"release": str(number % 2)}
    for turn, (messages, reply, result) in enumerate(_turns(number)):
        yield "model_request", {"model": "gpt-4o", "messages": messages}
        yield (
            "model_response",
            {"model": "gpt-4o", "content": reply, "input_tokens": 900, "output_tokens": 80},
        )
        yield "tool_use", {"tool_name": "look_up", "input": {"page": turn}}
        yield "tool_result", {"tool_name": "look_up", "output": result}
    yield "agent_end", {"outcome": "success"}


def _spans_of(number):
    trace = {"trace": f"{number + 1:032x}"}
    yield spans.agent(1, None, "bot", 0, 99, **trace)
    for turn, (messages, reply, result) in enumerate(_turns(number)):
        said = {"gen_ai__input__messages": json.dumps(messages), "gen_ai__output__messages": reply}
        yield spans.chat(
            2 + 2 * turn, 1, 2 * turn, 2 * turn + 1, gen_ai__request__model="gpt-4o", **said, **trace
        )
        call = {"gen_ai__tool__name": "look_up", "gen_ai__tool__call__result": json.dumps(result)}
        yield spans.span(
            3 + 2 * turn,
            1,
            2 * turn + 1,
            2 * turn + 2,
            gen_ai__operation__name="execute_tool",
            **call,
            **trace,
        )


def _timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _as_bodies(runs):
    return workloads.bodies(
        json.dumps(event(kind, at, str(number), **fields)).encode()
        for number, its_events in enumerate(runs)
        for at, (kind, fields) in enumerate(its_events)
    )


def doors_in(rig):
    runs = [list(_events_of(number)) for number in range(_RUNS)]
    bodies, port = _as_bodies(runs), free_port()
    exports = [
        [one for number in some for one in _spans_of(number)]
        for some in workloads.in_batches(range(_RUNS), 20)
    ]
    as_protobuf = [spans.as_protobuf(*export) for export in exports]
    as_json = [json.dumps(spans.export(*export)).encode() for export in exports]

    def over_http(api):
        post_all(f"{api.url}/v1/events", bodies, 2)

    def redacted(api):
        api.patch(
            "/v1/orgs/default", json={"redact": ["email", "card", "phone", "secret"]}
        ).raise_for_status()
        over_http(api)

    def by_the_sdk(api):
        with runscore.Client(api.url, ADMIN_KEY) as client:
            for number, its_events in enumerate(runs):
                for kind, fields in its_events:
                    client.event(kind, session_id=str(number), agent_id="bot", **fields)

    def as_traces(content, media_type):
        return lambda api: post_all(f"{api.url}/v1/traces", content, 2, {"Content-Type": media_type})

    def over_grpc(_):
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            for body in as_protobuf:
                channel.unary_unary(_EXPORT)(body, metadata=[("authorization", f"Bearer {ADMIN_KEY}")])

    def runs_a_second(send):
        with rig.runscore(otlp_grpc_port=port) as api:
            warm_up(api)
            seconds = _timed(send, api)
            assert (
                sql(api.database_url, "SELECT count(*) FROM sessions WHERE event_count = 42")[0][0] == _RUNS
            )
        return _RUNS / seconds

    size = sum(map(len, bodies)) / MIB
    for door, send in {
        "`POST /events`, 2 senders": over_http,
        "the same, with all four kinds of redaction": redacted,
        "the SDK": by_the_sdk,
        "OTLP in protobuf, 2 senders": as_traces(as_protobuf, "application/x-protobuf"),
        "OTLP in JSON, 2 senders": as_traces(as_json, "application/json"),
        "OTLP over gRPC, 1 sender": over_grpc,
    }.items():
        low, middle, high = sorted(runs_a_second(send) for _ in range(3))
        yield (
            f"{_RUNS} conversations ({size:.0f} MiB): {door}",
            f"{middle:,.0f} runs/s ({low:,.0f} to {high:,.0f})",
            "",
            "",
        )


def doors_out(rig):
    count, labels = 5 * _RUNS, rig.folder / "labels.csv"
    with labels.open("w", newline="") as file:
        rows = ((number, author, number % 3 > 0) for number in range(count) for author in "abcde")
        csv.writer(file).writerows([("session_id", "author", "ok"), *rows])
    with rig.runscore(evaluator_secs=0) as api:
        post_all(f"{api.url}/v1/events", _as_bodies(map(_events_of, range(count))), 2)
        eventually(lambda: api.read("/v1/evaluations/aggregate")["total"] == count)

        def run(command):
            done = Commands(rig.folder).run(*command.split(), runscore_url=api.url, runscore_key=ADMIN_KEY)
            assert done.returncode == 0, done.stderr

        for command in (
            "--help",
            "sessions",
            "sessions --all",
            "sessions --all --json",
            "events --limit 5000",
            "evals --aggregate",
            "compare --baseline 0 --candidate 1",
            "breakdown --by release",
            "failures",
            "explain helpfulness",
            "export 7",
            f"export --all --output {rig.folder}/runs.jsonl",
            f"export --all --tasks --output {rig.folder}/runs.jsonl",
            f"labels import {labels}",
            "labels export",
            "agreement helpfulness --label ok",
            "doctor",
        ):
            seconds = statistics.median(_timed(run, command) for _ in range(3))
            shown = command.replace(f"{rig.folder}/", "")
            yield f"`runscore {shown}`, over {count:,} conversations", f"{seconds:.2f} s", "", ""
