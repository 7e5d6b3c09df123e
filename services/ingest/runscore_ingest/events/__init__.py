"""Ingest of Runscore's own event format."""
