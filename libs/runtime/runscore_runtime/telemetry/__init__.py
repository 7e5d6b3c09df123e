"""Traces, metrics and logs. None of them ever holds a transcript or a secret."""
