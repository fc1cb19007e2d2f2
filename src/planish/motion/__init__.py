"""Carrying a mesh along with a boundary that moves: `move` and `Smoother`."""
