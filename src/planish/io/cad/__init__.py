"""STEP and BREP files, as cubic patches. They give the geometry of a mesh, and hold no mesh themselves."""

from planish.io.cad.model import CadModel, read_cad
from planish.io.formats import is_cad

__all__ = ["CadModel", "is_cad", "read_cad"]
