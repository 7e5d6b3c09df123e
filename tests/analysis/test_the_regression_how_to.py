import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.api import ADMIN_KEY, START
from tests.support.releases import obey, passes, release

RERUN = """
import json, sys
from datetime import UTC, datetime
release, now = sys.argv[1], datetime.now(UTC).isoformat()
for number, task in enumerate(map(json.loads, open(sys.argv[2]))):
    run = {"session_id": f"{release}-{number}", "agent_id": task["agent_id"], "timestamp": now}
    reply = {"status": "done", "scores": {"passed": release.startswith("main") or number >= 10}}
    print(json.dumps({**run, "type": "agent_start", "release": release, "task_id": task["task_id"]}))
    print(json.dumps({**run, "type": "agent_end", "reply": reply}))
"""


@pytest.mark.slow
def test_its_commands_lead_from_last_weeks_failures_to_a_summary(api, evaluator, tmp_path):
    obey(evaluator)
    release(
        api,
        "live",
        passes(25, 0) + passes(5),
        environment="prod",
        at=(datetime.now(UTC) - START).total_seconds() - 3600,
    )
    doc = (Path(__file__).parents[2] / "docs/how-to/regressions.md").read_text()
    section = doc.partition("## From last week")[2].partition("\n## ")[0]
    (tmp_path / "rerun.py").write_text(RERUN)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-ec", "".join(re.findall(r"```sh\n(.*?)```", section, re.S))],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "RUNSCORE_URL": api.url, "RUNSCORE_KEY": ADMIN_KEY},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (ran.returncode, "clearly worse: passed" in ran.stderr) == (1, True), ran.stderr
    assert "of 25 tasks, 0 better and 10 worse" in (tmp_path / "summary.md").read_text()
