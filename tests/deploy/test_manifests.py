"""Needs no container engine: the files are rendered by their own tools, and what they name is run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from runscore_cli.local.programs import nats_program
from runscore_cli.local.server import free_port
from runscore_runtime.settings import Settings
from tests.support.api import ADMIN_KEY, ROOT, Api, event, eventually
from tests.support.tools import run

PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(Path(sys.prefix, "tools/bin")), os.environ["PATH"]]
)
SECRETS = {
    "POSTGRES_PASSWORD": "p0",
    "NATS_TOKEN": "0123abc",
    "ADMIN_KEY": ADMIN_KEY,
    "EVALUATOR_TOKEN": "t0",
}


def tool(name):
    return shutil.which(name, path=PATH) or pytest.skip(
        f"{name} is not installed, and no micromamba was there to get it"
    )


def compose(*options, **variables):
    command = [
        tool("docker-compose"),
        "--env-file",
        os.devnull,
        *options,
        "config",
        "--no-env-resolution",
        "--format",
        "json",
    ]
    return subprocess.run(command, cwd=ROOT, env={"PATH": PATH, **variables}, capture_output=True, text=True)


def kustomize(folder):
    rendered = yaml.safe_load_all(run(tool("kubectl"), "kustomize", ROOT / folder))
    return {(one["kind"], one["metadata"]["name"]): one for one in rendered}


@pytest.fixture
def spawn(tmp_path, request):
    def start(command, environment):
        with (tmp_path / "processes.log").open("a") as log:
            environment = {"PATH": PATH, "HOME": str(tmp_path), **environment}
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=tmp_path)
        request.addfinalizer(lambda: (process.terminate(), process.wait(60)))
        return process

    return start


def test_compose_has_no_default_secret_one_public_port_and_nothing_that_stops_scaling():
    for name in SECRETS:
        refused = compose(**{**SECRETS, name: ""})
        assert (refused.returncode != 0, name in refused.stderr) == (True, True)
    services = json.loads(compose(**SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["gateway"]
    assert not any("container_name" in service for service in services.values())
    assert all("healthcheck" in service for service in services.values())
    assert (
        "jaeger"
        in json.loads(compose("--profile", "tracing", **SECRETS).stdout)["services"].keys() - services.keys()
    )
    named = {name.lower() for name in services["dispatcher"]["environment"] if not name.startswith("OTEL_")}
    assert {"database_url", "nats_url"} <= named <= Settings.model_fields.keys()


@pytest.mark.slow
def test_the_commands_variables_and_gateway_routes_of_compose_work_as_processes(spawn, settings, tmp_path):
    services = json.loads(compose(**SECRETS).stdout)["services"]
    ports = {name: str(free_port()) for name in services}

    def local(name, text):
        text = re.sub(r"(evaluator|nats):(9000|4222)", lambda match: f"127.0.0.1:{ports[match[1]]}", text)
        return re.sub(r"\b(8080|9000|4222)\b", ports[name], text).replace("0.0.0.0", "127.0.0.1")

    def launch(name):
        environment = {key: local(name, value) for key, value in services[name]["environment"].items()}
        environment["DATABASE_URL"] = settings["database_url"]
        return spawn([local(name, word) for word in services[name]["command"]], environment)

    config = local("nats", (ROOT / "deploy/nats.conf").read_text()).replace("8222", ports["postgres"])
    (tmp_path / "nats.conf").write_text(config.replace("/data", str(tmp_path)))
    spawn([nats_program(), "--config", "nats.conf"], services["nats"]["environment"])
    assert launch("migrate").wait(120) == 0
    served = ("ingest", "scheduler", "dispatcher", "query", "evaluator")
    for name in served:
        launch(name)
    upstreams = {name.upper(): f"127.0.0.1 {ports[name]}" for name in ("ingest", "query")}
    caddyfile = (
        (ROOT / "deploy/Caddyfile")
        .read_text()
        .replace("\tadmin off", "\tadmin off\n\tdefault_bind 127.0.0.1")
    )
    (tmp_path / "Caddyfile").write_text(caddyfile)
    spawn([tool("caddy"), "run", "--config", "Caddyfile"], {"GATEWAY_PORT": ports["gateway"], **upstreams})
    for name in served:
        check = [local(name, word) for word in services[name]["healthcheck"]["test"][1:]]
        eventually(
            lambda check=check: (
                subprocess.run(check, env={"PATH": PATH}, capture_output=True).returncode == 0
            ),
            120,
        )

    with Api(f"http://127.0.0.1:{ports['gateway']}") as api:
        eventually(api.is_ready)
        for session_id in ("../../a/b %2F#", "events"):
            api.add(event("agent_end", session_id=session_id))
            assert api.result(session_id)["evaluator_version"] == "reference-2"
            assert api.export(session_id).json()["session_id"] == session_id
        assert api.post("/v1/events").json()["accepted"] == 0
        assert len(api.read("/events")["events"]) == 2
        assert api.get("/metrics").status_code == 404
        assert api.post("/sign-in", data={"key": ADMIN_KEY}, follow_redirects=True).url.path == "/default/"


def assert_locked_down(pod):
    assert pod["securityContext"]["runAsNonRoot"]
    for container in pod["containers"] + pod.get("initContainers", []):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"]["drop"] == ["ALL"]


def test_kubernetes_runs_the_same_commands_locked_down_with_an_optional_evaluator():
    rendered, services = kustomize("deploy"), json.loads(compose(**SECRETS).stdout)["services"]
    for name in ("ingest", "scheduler", "dispatcher", "query"):
        pod = rendered["Deployment", f"runscore-{name}"]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert_locked_down(pod)
        assert container["command"] == services[name]["command"]
        assert (
            container["livenessProbe"]["httpGet"]["path"],
            container["readinessProbe"]["httpGet"]["path"],
        ) == ("/health", "/ready")
        optional = {
            variable["name"]
            for variable in container["env"]
            if variable["valueFrom"]["secretKeyRef"]["optional"]
        }
        assert optional == {"EVALUATOR_ENDPOINT", "EVALUATOR_TOKEN"}
    gateway = rendered["Deployment", "runscore-gateway"]["spec"]["template"]["spec"]
    assert_locked_down(gateway)
    upstreams = {variable["name"]: variable["value"] for variable in gateway["containers"][0]["env"]}
    for name in ("INGEST", "QUERY"):
        service, port = upstreams[name].split()
        assert rendered["Service", service]["spec"]["ports"][0]["port"] == int(port)
    assert ("ConfigMap", gateway["volumes"][0]["configMap"]["name"]) in rendered


def test_the_example_evaluator_renders_without_its_secret_and_its_command_serves(spawn, tmp_path):
    rendered = kustomize("deploy/examples/evaluator")
    assert sorted(kind for kind, _ in rendered) == ["Deployment", "Service"]
    deployment = rendered["Deployment", "runscore-evaluator"]["spec"]
    assert_locked_down(deployment["template"]["spec"])
    assert (
        deployment["replicas"],
        rendered["Service", "runscore-evaluator"]["spec"]["ports"][0]["port"],
    ) == (2, 9000)

    dockerfile, port = (ROOT / "deploy/examples/evaluator/Dockerfile").read_text(), str(free_port())
    shutil.copy(ROOT / re.search(r"COPY (\S+) evaluator.py", dockerfile)[1], tmp_path / "evaluator.py")
    command = re.search(r"CMD (.*)", dockerfile)[1].replace("9000", port).replace("0.0.0.0", "127.0.0.1")
    spawn(json.loads(command), {"EVALUATOR_TOKEN": "t0"})
    eventually(lambda: "Uvicorn running" in (tmp_path / "processes.log").read_text())
    with Api(f"http://127.0.0.1:{port}", None) as anonymous:
        assert (anonymous.get("/health").status_code, anonymous.get("/config").status_code) == (200, 401)


def test_the_image_is_not_root_and_copies_all_that_the_build_needs(tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    for line in re.findall(r"^COPY (?!--from)(.*)", dockerfile, re.MULTILINE):
        for source in line.split()[:-1]:
            (tmp_path / source).parent.mkdir(exist_ok=True)
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / source)
            assert f"!{source.split('/')[0]}\n" in (ROOT / ".dockerignore").read_text()
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=tmp_path)
