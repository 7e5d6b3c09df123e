"""How many cases a seeded test tries."""

import os


def sized(usual, thorough):
    return thorough if os.environ.get("THOROUGH") else usual
