"""Reads the files of other programs as runs. Each format is a pure function from a file to events or to spans."""
