"""`runscore send` for files of OTLP requests."""

import re
from collections.abc import Iterator
from pathlib import Path

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runscore_cli.client.api import Api, refusal
from runscore_contracts.records import Record

_EXPORT = re.compile(rb'\{\s*"resource_?(spans|logs)"', re.IGNORECASE)


def is_protobuf(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".pb")


def is_export(record: Record) -> bool:
    return _EXPORT.match(record.text.lstrip()) is not None


def send(api: Api, requests: list[Record], path: Path) -> Iterator[tuple[Record, str]]:
    """Yields those that were refused, in whole or in part."""
    for record in requests:
        if reason := _post_protobuf(api, record, path) if is_protobuf(path) else _post_json(api, record):
            yield record, reason


def _post_json(api: Api, record: Record) -> str | None:
    kind = _EXPORT.match(record.text.lstrip())
    route = "/v1/logs" if kind and kind[1].lower() == b"logs" else "/v1/traces"
    response = api.request("POST", route, content=record.text, headers={"Content-Type": "application/json"})
    if response.status_code in (400, 413):
        return str(refusal(response))
    if not response.is_success:
        raise refusal(response)
    partly = response.json().get("partialSuccess", {})
    return partly["errorMessage"] if partly.keys() - {"errorMessage"} else None


def _post_protobuf(api: Api, record: Record, path: Path) -> str | None:
    route = "/v1/logs" if path.name.lower().removesuffix(".gz").endswith("logs.pb") else "/v1/traces"
    response = api.request(
        "POST", route, content=record.text, headers={"Content-Type": "application/x-protobuf"}
    )
    if response.status_code in (400, 413):
        return str(Status.FromString(response.content).message)
    if not response.is_success:
        raise refusal(response)
    # The answer to logs has the same shape.
    partly = ExportTraceServiceResponse.FromString(response.content).partial_success
    return partly.error_message if partly.rejected_spans else None
