"""Runscore's Postgres schema and every statement that runs against it.

A session's row lock guards everything that hangs from it. Locks are taken in one order everywhere: traces, sessions,
jobs, facets, failure groups, and within each kind sorted or without waiting.
"""

# Importing the tables fills `SQLModel.metadata`, from which the lowest floor learns their names.
from runscore_store import tables

__all__ = ["tables"]
