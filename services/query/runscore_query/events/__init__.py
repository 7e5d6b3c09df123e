"""Events: lists, the live stream and facets."""
