"""Runscore's Postgres schema and every statement that runs against it.

Locks are taken in one order everywhere: sessions sorted by id, then jobs, then facets sorted by digest.
"""
