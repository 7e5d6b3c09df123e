"""Lists the formats of other tracers and evaluation tools."""

from runscore.importers import atif, inspect_logs, langfuse, langsmith, mlflow, phoenix

FORMATS = [
    atif.FORMAT,
    inspect_logs.FORMAT,
    *(tracer.EXPORT.as_format() for tracer in (langsmith, phoenix, mlflow, langfuse)),
]
