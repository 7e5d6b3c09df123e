"""Ingests Runscore's own event format."""
