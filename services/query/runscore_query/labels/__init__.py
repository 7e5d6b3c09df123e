"""Labels, and the reviews that gather them."""
