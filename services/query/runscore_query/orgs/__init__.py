"""Organisations, their settings and webhooks, and their record of changes."""
