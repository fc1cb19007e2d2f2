"""Metrics: the sizes and directions that a mesh should have."""
