"""Freezes what the newest release stores: `python -m tests.upgrade.freeze`, run once with that release's code.

It drives the release's own processes with simulated runs, and stops or kills them so that work of every kind is left
in flight. It writes `dump.sql` and `answers.json` to a folder named after the schema. SQL is used only to look.
"""
