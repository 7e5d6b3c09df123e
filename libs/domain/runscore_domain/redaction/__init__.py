"""Masks personal data and secrets before they are stored."""
