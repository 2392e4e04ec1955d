"""Controllers: whether to search, and how far to trust each neighbour."""
