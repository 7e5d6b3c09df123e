import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.rig import Rig
from tests.support.running import forget_own_settings

SUITES = {
    "ingest": "writing",
    "single_events": "writing",
    "send": "writing",
    "importing": "importing",
    "doors_in": "doors",
    "doors_out": "doors",
    "otlp": "writing",
    "growth": "growth",
    "pruning": "growth",
    "beside_an_import": "neighbours",
    "beside_pruning": "neighbours",
    "stalls": "bounds",
    "pipeline": "scoring",
    "evaluators": "scoring",
    "latency": "scoring",
    "slots": "scoring",
    "dispatchers": "scoring",
    "long_session": "scoring",
    "footprint": "footprint",
    "reads": "reading",
}

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument(
    "--keep", type=Path, help="a folder to keep the large databases and MLflow in, for the next run"
)
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no such suite: {unknown.pop()}")
forget_own_settings()

print("| Work | Runscore | Baseline | Ratio |\n|---|---|---|---|")
with tempfile.TemporaryDirectory() as scratch, Rig(options.keep or Path(scratch)) as rig:
    for name in options.suites or SUITES:
        for row in getattr(importlib.import_module(f"benchmarks.{SUITES[name]}"), name)(rig):
            print("|", " | ".join(row), "|", flush=True)
