"""Every table. A test holds the migrations against this."""

import importlib
from functools import cache
from pathlib import Path

from sqlalchemy import MetaData
from sqlmodel import SQLModel


@cache
def declared() -> MetaData:
    for module in Path(__file__).parent.glob("*/tables.py"):
        importlib.import_module(f"{__package__}.{module.parent.name}.tables")
    return SQLModel.metadata
