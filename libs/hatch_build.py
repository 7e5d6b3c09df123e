"""Adds the `runscore` command to the light package."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommandsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """In a clone the commands' folder is `../cli/runscore_cli`, and in an unpacked sdist it is at the top."""
        root = Path(self.root)
        folder = root / "runscore_cli" if (root / "PKG-INFO").exists() else root.parent / "cli/runscore_cli"
        if version != "editable":
            build_data["force_include"][str(folder)] = "runscore_cli"
