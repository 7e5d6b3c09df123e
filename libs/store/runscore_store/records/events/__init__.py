"""Stores and reads events as they were sent."""
