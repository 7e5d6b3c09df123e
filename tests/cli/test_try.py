import json
from codecs import BOM_UTF8

import pytest

from tests.support.api import ROOT
from tests.support.evaluator import Answer, done, in_turn, pending
from tests.support.samples import TRANSCRIPT


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "session.json"
    path.write_bytes(BOM_UTF8 + json.dumps(TRANSCRIPT, indent=2).replace("\n", "\r\n").encode())
    return path


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("runscore.reference_evaluator:app", "The agent never gave an answer."),
        (ROOT / "examples/deferred_evaluator.py", "No event is an error."),
    ],
)
def test_an_app_is_served_and_polled_with_no_server(commands, export, target, shown):
    tried = commands.run("try", target, export, evaluator_token="secret")
    assert (tried.returncode, shown in tried.stdout) == (0, True), tried.stderr


def test_a_url_gets_each_file_and_a_broken_contract_is_explained(commands, evaluator, export):
    for name in ("b.json", "c.json"):
        export.with_name(name).write_bytes(export.read_bytes())
    evaluator.on_post = in_turn(pending(), {"scores": {"a": 1}}, Answer(status=500))
    evaluator.on_poll = done(quality=0.5)
    tried = commands.run("try", evaluator.url, export.parent, "--json", evaluator_token="secret")
    first, second, third = json.loads(tried.stdout)["results"]
    assert (tried.returncode, first["scores"]) == (1, {"quality": 0.5})
    assert second["error"] == "protocol error: the reply has no `status`"
    assert third["error"] == "HTTP 500 from evaluator (Runscore would retry this)"
    assert (evaluator.posts[0].json, evaluator.posts[0].headers["authorization"]) == (
        TRANSCRIPT,
        "Bearer secret",
    )


def test_a_wrong_target_or_file_is_named(commands, export):
    no_module = commands.run("try", "absent:app", export)
    assert (no_module.returncode, "TARGET is a URL or module:app" in no_module.stderr) == (2, True)
    not_an_export = commands.run("try", "absent:app", ROOT / "examples/run.jsonl")
    assert (not_an_export.returncode, "runscore export" in not_an_export.stderr) == (2, True)
