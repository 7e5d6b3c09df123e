"""Organisations. Every other row belongs to one."""
