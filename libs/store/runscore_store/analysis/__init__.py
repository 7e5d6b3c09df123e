"""Statistics over evaluations, and the tallies that make them quick."""
