"""Logs: plain lines at a terminal, and otherwise JSON with the trace's id."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from opentelemetry import trace

from runscore_contracts.times import format_time


class _Plain(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        """Returns the frames and the types, without the messages, which may quote a row or a request."""
        error = exc_info[1]
        parts: list[str] = []
        while error is not None and len(parts) < 10:
            parts.append("".join(traceback.format_tb(error.__traceback__)) + type(error).__name__)
            error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
        return "\ncaused by:\n".join(parts)


class _Json(_Plain):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line["trace_id"] = trace.format_trace_id(span.trace_id)
            line["span_id"] = trace.format_span_id(span.span_id)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def set_up_logs(service: str) -> None:
    handler = logging.StreamHandler()
    plain = _Plain("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else _Json(service))
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    for chatty in ("httpx", "httpx2", "uvicorn", "alembic"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
