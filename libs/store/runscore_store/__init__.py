"""Runscore's Postgres schema and every statement that runs against it.

Locks are taken in one order everywhere: traces, sessions, jobs, facets, and within each kind sorted.
"""
