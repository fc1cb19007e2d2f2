"""A rank's part of a mesh, as users hold it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from planish.mesh.mesh import Mesh


@dataclass(eq=False, repr=False)
class Part:
    """Each cell is on one rank. A vertex is on every rank that has a cell at it, under the same id.

    Nothing is checked until a verb takes the part, so that all ranks learn of a mistake.

    Attributes:
        mesh: this rank's cells, with their vertices numbered from 0. It may be empty, or None.
        ids: for each vertex, a whole number from 0 to 2⁶² that names it on all ranks.
        comm: a communicator of mpi4py; by default `MPI.COMM_WORLD`.
        owners: for each vertex, the lowest rank that has it.
        shared: for each other rank, the vertices that it has too, in an order that both agree on.
        numbers: for "cells", "facets", "edges" and "corners", the place of each in the mesh that was read
            or scattered. `write` and `gather` restore that order.
        model: this rank's share of the geometry that a verb kept to; see `Mesh.model`.
    """

    mesh: Mesh | None
    ids: Any = None
    comm: Any = None
    _: KW_ONLY
    owners: np.ndarray | None = None
    shared: dict[int, np.ndarray] | None = None
    numbers: dict[str, np.ndarray] | None = None
    model: Any = None

    @property
    def summary(self) -> Any:
        """How the verb that made this part ended."""
        return self.mesh and self.mesh.summary

    @property
    def source(self) -> Any:
        """How the file was laid out. Only rank 0 is sure to know."""
        return getattr(self.mesh, "source", None)

    def __repr__(self) -> str:
        return f"<Part: {self.mesh!r}>"
