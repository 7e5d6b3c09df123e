"""OTLP/HTTP ingest: spans that follow the GenAI conventions or OpenInference become events."""
