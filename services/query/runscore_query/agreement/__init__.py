"""How well a score agrees with people's labels, and the rate that they would have given."""
