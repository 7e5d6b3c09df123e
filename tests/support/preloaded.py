"""Imports what the forked commands need, once for all of them.

`test_packaging.py` and `test_manifests.py` start the commands afresh, and so would notice an import that is missing.
"""

import gc

import runscore_cli.local.stack
import runscore_cli.main  # noqa: F401
from runscore_cli import serving

serving.load_services(*serving.ALL_SERVICES)
# A fork's collector would otherwise walk, and so copy, every page of these modules.
gc.freeze()
