import socket

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.api import ADMIN_KEY, Api
from tests.support.spans import as_protobuf, chat

TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
NO_PROXY = [("grpc.enable_http_proxy", 0)]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def api(commands, settings, port, tmp_path):
    up = commands.start("up", "--data-dir", tmp_path, **settings, otlp_grpc_port=port, max_body_bytes=100_000)
    with Api(up.url) as client:
        yield client


def test_the_python_exporter_gets_its_run_scored(api, port):
    exporter = OTLPSpanExporter(
        f"127.0.0.1:{port}",
        insecure=True,
        headers={"authorization": f"Bearer {ADMIN_KEY}"},
        compression=grpc.Compression.Gzip,
        channel_options=tuple(NO_PROXY),
    )
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    attributes = {"gen_ai.operation.name": "invoke_agent", "session.id": "s1"}
    provider.get_tracer("test").start_span("invoke_agent guide", attributes=attributes).end()
    provider.shutdown()
    assert api.result()["agent_id"] == "guide"


def test_it_has_the_keys_and_the_limits_of_http(api, port):
    reader = api.post("/v1/keys", json={"name": "reader", "permissions": ["events:read"]}).json()["key"]

    def outcome(body, key=ADMIN_KEY, method=TRACES):
        with grpc.insecure_channel(f"127.0.0.1:{port}", NO_PROXY) as channel:
            metadata = [("authorization", f"Bearer {key}")] if key else []
            try:
                channel.unary_unary(method)(
                    body, metadata=metadata, compression=grpc.Compression.Gzip, timeout=30
                )
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    good = as_protobuf(chat(1, None))
    assert [outcome(good, key) for key in (None, "wrong", reader)] == ["UNAUTHENTICATED"] * 2 + [
        "PERMISSION_DENIED"
    ]
    assert outcome(b"\xff\xff") == "INVALID_ARGUMENT"
    assert outcome(as_protobuf(chat(1, None, padding="x" * 200_000))) == "RESOURCE_EXHAUSTED"
    assert api.sessions() == []
    assert (outcome(b"", method=LOGS), outcome(good), len(api.sessions())) == ("OK", "OK", 1)


def test_a_port_that_is_taken_is_named(commands, settings, port):
    with socket.create_server(("127.0.0.1", port)):
        refused = commands.run("serve", "ingest", "--port", "0", **settings, otlp_grpc_port=port)
    assert (refused.returncode, "OTLP_GRPC_PORT: cannot listen" in refused.stderr) == (2, True)
