"""Writes the files that hold secrets."""

import os
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Only its owner can read the file, and a crash leaves it whole or absent."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
