import json
import subprocess
import sys
from collections import defaultdict

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from runscore_cli.local.server import free_port
from tests.support.api import ADMIN_KEY, Api, event, eventually
from tests.support.evaluator import FakeEvaluator, pending
from tests.support.servers import sql

PRIVATE, TOKEN, TRACE = "private-words-of-the-user", "the-evaluators-token", "a1" * 16
EVALUATOR = f"""
from runscore.evaluator import *
app, seen = Evaluator({TOKEN!r}), set()
app.job_lookup(lambda job_id: EvalResponse(summary={PRIVATE!r}))

@app.evaluator
def evaluate(run):
    if run.session_id not in seen:
        seen.add(run.session_id)
        raise RuntimeError(str(run.events))
    return JobPending(job_id="j", next_poll_secs=0)
"""


def traces(collector):
    found = defaultdict(list)
    for call in list(collector.posts):
        if call.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(call.body).resource_spans:
                (service,) = (
                    one.value.string_value
                    for one in resource.resource.attributes
                    if one.key == "service.name"
                )
                for span in (span for scope in resource.scope_spans for span in scope.spans):
                    found[span.trace_id.hex()].append((service, span))
    return found


def steps(spans):
    return sorted(f"{service}: {span.name}" for service, span in spans)


def samples(url):
    with Api(url, None) as anonymous:
        families = text_string_to_metric_families(anonymous.get("/metrics").text)
    own = (sample for family in families for sample in family.samples if sample.name.startswith("runscore"))
    return {
        (one.name, *(value for name, value in one.labels.items() if not name.startswith("otel"))): one.value
        for one in own
    }


AFTER_INGEST = [
    "evaluator: GET /evaluate/{job_id}",
    *["evaluator: POST /evaluate"] * 2,
    *["runscore-dispatcher: dispatch"] * 2,
    "runscore-dispatcher: poll",
]


def test_one_trace_follows_a_session_through_every_process_and_holds_nothing_private(
    commands, settings, tmp_path, request
):
    collector = FakeEvaluator()
    request.addfinalizer(collector.__exit__)
    collector.on_post = b""
    otel = {
        "otel_exporter_otlp_endpoint": collector.url,
        "otel_bsp_schedule_delay": 100,
        "otel_metric_export_interval": 300,
    }
    port = free_port()
    (tmp_path / "judge.py").write_text(EVALUATOR)
    with (tmp_path / "judge.log").open("w") as log:
        environment = commands.environment({**otel, "otel_service_name": "evaluator"})
        command = [sys.executable, "-m", "uvicorn", "judge:app", "--port", str(port)]
        judge = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log)
    request.addfinalizer(lambda: (judge.terminate(), judge.wait(60)))
    settings |= {**otel, "evaluator_endpoint": f"http://127.0.0.1:{port}", "evaluator_token": TOKEN}
    settings["wait_scale"] = 0.05
    # This ingest cannot reach the broker, so only the sweep can find what it stores.
    cut_off = commands.spawn(
        "serve", "ingest", "--port", 0, **settings | {"nats_url": f"nats://127.0.0.1:{free_port()}"}
    )
    ingest, _, dispatcher, query = commands.serve("ingest", "scheduler", "dispatcher", "query", **settings)
    eventually(lambda: "Uvicorn running" in (tmp_path / "judge.log").read_text())

    with Api(ingest.url) as direct, Api(commands.announced(cut_off).url) as swept, Api(query.url) as reader:
        direct.add(*(event("agent_end", session_id=name, text=PRIVATE) for name in ("batch-1", "batch-2")))
        for api, name, trace in ((direct, "announced", TRACE), (swept, "recovered", "b2" * 16)):
            api.headers["traceparent"] = f"00-{trace}-{'c3' * 8}-01"
            api.add(event("agent_end", session_id=name, text=PRIVATE))
        reader.evaluated(4)
        reader.events(search=PRIVATE)
        link = reader.post("/v1/auth/sign-in-link").json()["path"]
        reader.get(link)

    whole = [*AFTER_INGEST, "runscore-ingest: POST /events", "runscore-scheduler: schedule"]
    eventually(lambda: steps(traces(collector)[TRACE]) == steps(traces(collector)["b2" * 16]) == whole)
    ids = {span.span_id for _, span in traces(collector)[TRACE]}
    assert sum(span.parent_span_id not in ids for _, span in traces(collector)[TRACE]) == 1
    (batch,) = (span for spans in traces(collector).values() for _, span in spans if len(span.links) == 2)
    branch = [*AFTER_INGEST, "runscore-ingest: session ended", "runscore-scheduler: schedule"]
    eventually(
        lambda: [steps(traces(collector)[link.trace_id.hex()]) for link in batch.links] == [branch] * 2
    )

    assert samples(ingest.url) == {("runscore_events_total", "accepted"): 3}
    counted = samples(dispatcher.url)
    assert (counted["runscore_evaluations_total", "done"], counted["runscore_retries_total",]) == (4, 4)
    assert counted["runscore_evaluator_duration_seconds_count", "dispatch"] == 8
    eventually(
        lambda: any(
            call.path == "/v1/metrics" and b"runscore.evaluations" in call.body for call in collector.posts
        )
    )
    assert ExportMetricsServiceRequest.FromString(
        next(call.body for call in collector.posts if call.path == "/v1/metrics")
    ).resource_metrics
    assert any(json.loads(line).get("trace_id") == TRACE for line in dispatcher.log.read_text().splitlines())

    eventually(
        lambda: any(b"GET /sign-in" in call.body for call in collector.posts if call.path == "/v1/traces")
    )
    emitted = b"".join(
        [*(call.body for call in collector.posts), *(log.read_bytes() for log in tmp_path.glob("*.log"))]
    )
    secrets = (
        PRIVATE,
        TOKEN,
        ADMIN_KEY,
        link.partition("=")[2],
        settings["nats_url"],
        settings["database_url"],
    )
    assert [secret for secret in secrets if secret.encode() in emitted] == []


def test_the_scheduler_reports_the_backlog(commands, start, settings, evaluator):
    evaluator.on_post = pending(next_poll_secs=999)
    api = start()
    api.add_run()
    eventually(lambda: api.jobs(status="polling"))
    sql(settings["database_url"], "UPDATE jobs SET created_at = now() - interval '1 hour'")
    (scheduler,) = commands.serve("scheduler", **settings)
    found = eventually(lambda: samples(scheduler.url))
    assert (found["runscore_jobs", "pending"], found["runscore_jobs", "polling"]) == (0, 1)
    assert found["runscore_oldest_job_age_seconds",] >= 3600


def test_an_unexpected_failure_is_logged_without_what_it_quotes(commands, settings):
    sql(settings["database_url"], "ALTER TABLE events ADD CHECK (false)")
    (ingest,) = commands.serve("ingest", **settings)
    with Api(ingest.url) as api:
        assert api.post("/events", json=event("note", text=PRIVATE)).status_code == 500
    eventually(lambda: "CheckViolationError" in ingest.log.read_text())
    assert "Failing row" not in ingest.log.read_text()


@pytest.mark.parametrize(
    ("revision", "advice"), [("0000", "run `runscore migrate`"), ("9999", "upgrade this service")]
)
def test_a_service_that_meets_the_wrong_schema_says_so(start, settings, caplog, revision, advice):
    sql(settings["database_url"], "UPDATE alembic_version SET version_num = $1", revision)
    assert advice in start("dispatcher").get("/ready").json()["error"]
    eventually(lambda: advice in caplog.text)
