"""Records the names in use as they are written, so that listing them never scans the events."""
