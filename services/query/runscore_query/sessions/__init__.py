"""Sessions: the grid, one run, exports and deleting."""
