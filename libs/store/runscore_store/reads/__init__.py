"""The queries behind the read API."""
