"""How far a score can be trusted, by what people said of the same runs."""
