"""The top floor: figures about many sessions. Each report takes a slice, and some measures."""
