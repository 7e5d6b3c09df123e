"""The names in use, noted as they are written so that listing them never scans the events."""
