"""The HTTP shell that every service has."""
