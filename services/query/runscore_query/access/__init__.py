"""Keys, and signing in."""
