import itertools
import json
import re
import shlex

from tests.support.api import ADMIN_KEY, event
from tests.support.evaluator import done
from tests.support.releases import obey


def test_the_commands_lead_from_a_failed_gate_to_its_runs(api, evaluator, commands):
    obey(evaluator)
    events = []
    for release, number in itertools.product(("old", "new"), range(80)):
        name, is_broken = f"{release}-{number}", release == "new" and number % 4 == 0
        events += [
            event(
                "agent_start",
                0,
                name,
                release=release,
                tags={"plan": "it's free" if number % 4 == 0 else "pro"},
            ),
            event("tool_result", 1, name, tool_name="pay", error="card 1 declined" if number < 3 else None),
            event("agent_end", 2, name, reply=done(ok=int(not is_broken))),
        ]
    api.add(*events)
    api.evaluated(160)

    def run(*words):
        return commands.run(*words, runscore_url=api.url, runscore_key=ADMIN_KEY).stdout

    sides = "--baseline", "old", "--candidate", "new"
    sentence = (
        "Runs tagged plan: it's free went from 1.00 to 0.00 on ok, and the rest from 1.00 to 1.00 (20 runs)."
    )
    assert f"Why? {sentence}" in run("compare", *sides, "--markdown")
    _, finding, command, *_ = run("explain", "ok", *sides).splitlines()
    assert finding == f"1. {sentence}"
    assert len(json.loads(run(*shlex.split(command)[1:], "--all", "--json"))["sessions"]) == 20
    assert re.search(r"it's free +20 +0 of 20", run("breakdown", "--by", "tag:plan", "--release", "new"))
    (group,) = json.loads(run("failures", "--json"))["groups"]
    run("failures", "--mute", group["id"])
    assert re.search(r"6 \(3.8%\).*card <n> declined.*muted", run("failures"))
