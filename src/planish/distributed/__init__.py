"""Meshes in parts on the ranks of MPI. Importing this does not start MPI; the first call does."""

from planish.distributed.files import read, write
from planish.distributed.measuring import quality
from planish.distributed.multiscale import from_field
from planish.distributed.part import Part
from planish.distributed.verbs import adapt, improve, smooth
from planish.distributed.whole import gather, scatter

__all__ = [
    "Part",
    "adapt",
    "from_field",
    "gather",
    "improve",
    "quality",
    "read",
    "scatter",
    "smooth",
    "write",
]
