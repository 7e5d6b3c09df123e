"""The long form: each fault alone, and then all of them at random."""

import argparse
import random
import tempfile
from pathlib import Path

from tests.faults.scenario import FAULTS, run
from tests.support.running import forget_own_settings

SCENARIOS = [*FAULTS, "kill-up", "repeat-messages", "all"]

parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
parser.add_argument("--sessions", type=int, default=10_000, help="for `all`; a single fault gets a twentieth")
parser.add_argument("--per-second", type=int, default=60, help="how many sessions are sent")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
if unknown := set(options.scenarios) - set(SCENARIOS):
    parser.error(f"no such scenario: {unknown.pop()}")
forget_own_settings()

print(
    "| Scenario | Faults | Sessions | POSTs a session | Overlapping calls | Drained in |\n|---|---|---|---|---|---|"
)
for scenario in options.scenarios or SCENARIOS:
    faults, sessions = [scenario] * (10 if scenario == "repeat-messages" else 2), options.sessions // 20
    if scenario == "all":
        faults, sessions = random.Random(options.seed).sample(FAULTS * 3, 3 * len(FAULTS)), options.sessions
    # The faults are spread over the first half of the load at least.
    pause_secs = max(2, sessions / options.per_second / len(faults) / 2)
    with tempfile.TemporaryDirectory() as folder:
        load = {"sessions": sessions, "per_second": options.per_second, "seed": options.seed}
        found = run(Path(folder), faults, **load, pause_secs=pause_secs)
    assert found.faults == faults, f"only these took effect: {found.faults}"
    figures = f"{found.sessions:,} | {found.calls_per_session:.2f} | {found.overlaps} | {found.drained_in_secs:.0f} s"
    print(f"| `{scenario}` | {len(found.faults)} | {figures} |", flush=True)
