"""Labels, the reviews that gather them, and their pairing with scores."""
