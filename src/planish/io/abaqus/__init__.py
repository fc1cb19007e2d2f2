"""Abaqus and CalculiX input files: plain meshes with sets, and whole solver decks."""

from planish.io.abaqus.reader import read
from planish.io.abaqus.writer import check, vertex_order, write

__all__ = ["check", "read", "vertex_order", "write"]
