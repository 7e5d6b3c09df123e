"""Declares one more dimension, and its filter, in a copy of the contracts, and changes nothing else."""

import json
import shutil

from tests.support.api import ADMIN_KEY, ROOT, Api, event, eventually

DECLARATIONS = """_DECLARED = (
    Dimension("trigger", "trigger", Source.EVALUATION),
"""


def test_one_declaration_reaches_the_api_the_pages_and_the_command_line(commands, settings, tmp_path):
    copy = shutil.copytree(
        ROOT / "libs/contracts/runscore_contracts", tmp_path / "changed/runscore_contracts"
    )
    source = (copy / "dimensions.py").read_text()
    (copy / "dimensions.py").write_text(source.replace("_DECLARED = (\n", DECLARATIONS))
    filters = copy / "queries/filters.py"
    filters.write_text(
        filters.read_text().replace("    release: Names", "    trigger: Names = []\n    release: Names")
    )
    changed = {"pythonpath": copy.parent}
    up = commands.start("up", "--data-dir", tmp_path / "up", **settings, **changed)

    with Api(up.url) as api:
        for name, tool in (("a", "pay"), ("b", "pay"), ("c", "search")):
            api.add(event("tool_use", 0, name, tool_name=tool), event("agent_end", 1, name))
        api.evaluated(3)
        api.re_evaluate("c")
        api.evaluated(4)
        eventually(lambda: api.read("/v1/events/triggers") == ["agent_end", "manual"])

        def ids(rows):
            return sorted(row["session_id"] for row in rows)

        assert ids(api.sessions(tool="pay")) == ids(api.evaluations(tool="pay")) == ["a", "b"]
        assert ids(api.sessions(trigger="manual")) == ids(api.evaluations(trigger="manual")) == ["c"]
        aggregate = api.read("/v1/evaluations/aggregate", trigger="agent_end", bucket="day")
        assert (aggregate["total"], aggregate["sessions"]) == (3, 3)
        compared = api.read("/v1/evaluations/compare", by="tool", baseline="pay", candidate="search")
        assert compared["sessions"] == {"baseline": 2, "candidate": 1}
        assert api.post("/v1/backfills", json={"tool": "pay", "dry_run": True}).json()["total"] == 2
        definition = {"filters": {"tool": "search", "window": "all"}}
        board = api.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()

        api.post("/sign-in", data={"key": ADMIN_KEY})
        grid = api.get("/sessions?tool=pay").text
        assert "2 sessions" in grid
        assert '<select name="trigger"' in grid
        assert 'aria-label="Remove tool pay"' in grid
        assert "/compare?by=trigger" in api.get("/compare").text
        assert "1 scored" in api.get(f"/dashboards/{board['id']}").text
        assert 'name="tool" value="search" checked' in api.get(f"/dashboards/{board['id']}/edit").text

    client = {"runscore_url": up.url, "runscore_key": ADMIN_KEY, **changed}
    assert ids(
        json.loads(commands.run("sessions", "--tool", "pay", "--json", **client).stdout)["sessions"]
    ) == [
        "a",
        "b",
    ]
    assert commands.run("backfill", "--trigger", "manual", "--dry-run", **client).stdout.startswith(
        "Would score 1 "
    )
