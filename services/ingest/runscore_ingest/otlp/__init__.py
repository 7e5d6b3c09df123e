"""Ingests OTLP exports. Spans that follow a known tracing convention become events."""
