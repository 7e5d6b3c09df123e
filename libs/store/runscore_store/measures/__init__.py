"""The definitions of measures."""
