import json
import re
import shutil
import sys

import pytest

import runscore
from runscore_cli.local.server import free_port
from runscore_cli.main import COMMANDS
from runscore_ingest.events.parsing import parse_body
from tests.support.api import ADMIN_KEY, ROOT, event
from tests.support.docs import blocks, run_shell
from tests.support.releases import obey, passes, release
from tests.support.routes import PERMISSIONS
from tests.support.samples import TRANSCRIPT
from tests.support.tools import run

SKILL = "skills/runscore-evaluator"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md"), *ROOT.glob("skills/**/*.md")]


@pytest.mark.parametrize(
    ("page", "scores"),
    [
        ("README.md", {"error_free": 1}),
        ("docs/how-to/evaluators.md", {"error_free": 1}),
        (f"{SKILL}/references/deferring.md", {"finished": 0}),
    ],
)
def test_each_evaluator_in_the_docs_scores_a_session(commands, tmp_path, page, scores):
    (tmp_path / "evaluator.py").write_text(blocks(page, "python")[0])
    (tmp_path / "session.json").write_text(json.dumps(TRANSCRIPT))
    tried = commands.run("try", "evaluator:app", "session.json", "--json", cwd=tmp_path)
    assert json.loads(tried.stdout)["results"][0]["scores"] == scores


def test_the_instrumented_agent_is_scored(api, commands):
    environment = commands.environment(
        {"runscore_url": api.url, "runscore_key": api.new_key("events:add")["key"]}
    )
    run(sys.executable, "-c", blocks("docs/how-to/instrumenting.md", "python")[0], env=environment)
    (result,) = api.evaluated()
    assert (result["agent_id"], result["release"], result["event_count"]) == ("support-bot", "1.4.0", 8)


def test_the_commands_in_the_docs_run(api, commands, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    pages = (
        "docs/reference/cli.md",
        "docs/how-to/troubleshooting.md",
        "docs/reference/api.md",
        "docs/how-to/causes.md",
    )
    script = "".join(block for page in pages for block in blocks(page, "sh"))
    script += blocks("docs/how-to/data.md", "sh")[0]
    output = run_shell(
        script, tmp_path, commands.environment({"runscore_url": api.url, "runscore_key": ADMIN_KEY})
    )
    assert "Not found: 14" in output


def test_the_examples_of_the_python_api_run_and_its_reference_names_every_method(
    api, evaluator, monkeypatch, capsys
):
    obey(evaluator)
    release(api, "1.4.0", passes(25))
    release(api, "1.5.0", passes(25, 0))
    monkeypatch.setenv("RUNSCORE_URL", api.url)
    monkeypatch.setenv("RUNSCORE_KEY", ADMIN_KEY)
    exec("".join(blocks("docs/reference/python-api.md", "python")), {})
    printed = capsys.readouterr().out
    for line in ("passed -1.0 worse", "1.5.0-24 Do 24", "404 no session has that id"):
        assert line in printed
    reference = (ROOT / "docs/reference/python-api.md").read_text()
    assert [name for name in dir(runscore.Api) if name[0] != "_" and f"`{name}(" not in reference] == []


def test_the_event_in_the_docs_is_one():
    assert len(parse_body(blocks("docs/reference/events.md", "json")[0].encode()).events) == 1


def test_the_skill_leads_from_sessions_to_scores(start, commands, tmp_path):
    port = free_port()
    before = start(evaluator_endpoint=None)
    for name, result in (("good", {"output": 1}), ("bad", {"error": "boom"})):
        before.add(
            event("tool_use", 0, name), event("tool_result", 1, name, **result), event("agent_end", 2, name)
        )
    before.stop()
    api = start(evaluator_endpoint=f"http://127.0.0.1:{port}", evaluator_token="secret")
    given = {"good": "good", "bad": "bad", "skill_dir": ROOT / SKILL, "evaluator_token": "secret"}
    environment = commands.environment({"runscore_url": api.url, "runscore_key": ADMIN_KEY, **given})
    output = run_shell(
        "".join(blocks(f"{SKILL}/SKILL.md", "sh")).replace("9000", str(port)), tmp_path, environment
    )
    assert "3 passed" in output
    assert [api.result(name)["scores"]["tool_success"] for name in ("good", "bad")] == [1, 0]


def test_the_second_skill_leads_from_a_drop_to_its_cause(api, evaluator, commands, tmp_path):
    obey(evaluator)
    release(api, "1", passes(40), tags={"plan": "pro"})
    release(api, "2", passes(30, 0), tags={"plan": "free"})
    given = {
        "runscore_url": api.url,
        "runscore_key": ADMIN_KEY,
        "old": 1,
        "new": 2,
        "score": "passed",
        "run": "2-0",
    }
    script = "".join(blocks("skills/runscore-investigate/SKILL.md", "sh"))
    assert "1. Runs tagged plan: free went from 0% to 100%" in run_shell(
        script, tmp_path, commands.environment(given)
    )


def test_the_references_cover_every_command_and_route():
    for command in (name for group in COMMANDS.values() for name in group):
        assert f"`{command}" in (ROOT / "docs/reference/cli.md").read_text(), command
    reference = (ROOT / "docs/reference/api.md").read_text()
    for route in PERMISSIONS:
        path = re.sub(r"{\w+_id}", "{id}", route.split()[1])
        assert f"{path}`" in reference or f"`{path.removeprefix('/events/')}`" in reference, route


def test_links_lead_somewhere():
    link = re.compile(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)")
    links = [(page, *found) for page in PAGES for found in link.findall(page.read_text())]
    assert any(anchor for _, _, anchor in links)
    for page, target, anchor in links:
        path = page.parent / target if target else page
        assert path.exists(), f"{page.name}: {target}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name}: {target}"
