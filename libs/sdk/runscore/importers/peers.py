"""Lists the formats of other tracers and evaluation tools."""

from runscore.importers import atif, inspect_logs, langfuse, langsmith, mlflow, phoenix
from runscore.importers.formats import Format

_TRACE_EXPORTS = (langsmith.EXPORT, phoenix.EXPORT, mlflow.EXPORT, langfuse.EXPORT)

FORMATS = [
    atif.FORMAT,
    inspect_logs.FORMAT,
    *(Format(export.name, export.is_start_of_one, export.read_runs) for export in _TRACE_EXPORTS),
]

READERS_OF_SEVERAL_FILES = {
    atif.FORMAT.name: atif.read_runs_from_files,
    **{export.name: export.read_runs_from_files for export in _TRACE_EXPORTS},
}
"""All of an import's files of one of these formats must go to its reader here in one call, in place of `read_runs`,
because a session's traces, spans and scores may each lie in another file."""
