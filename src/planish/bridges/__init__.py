"""Solvers' own objects in and out. A bridge imports its solver when it is first called."""

from planish.bridges import dolfinx

__all__ = ["dolfinx"]
