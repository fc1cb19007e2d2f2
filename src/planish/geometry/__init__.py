"""The model of the boundary: its ridges and corners, and the smooth surface that its facets sample."""
