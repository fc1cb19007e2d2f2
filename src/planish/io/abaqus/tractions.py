"""Forces on the nodes of a face as a traction, which has the same resultant and moment on any mesh of it."""

from typing import NamedTuple

import numpy as np

from planish.io.abaqus.sides import corners_of
from planish.mesh.blocks import Block, with_z

# What each node of a facet takes of a uniform traction.
SHARES = {
    "line": [1 / 2, 1 / 2],
    "line3": [1 / 6, 1 / 6, 2 / 3],
    "triangle": [1 / 3, 1 / 3, 1 / 3],
    "triangle6": [0, 0, 0, 1 / 3, 1 / 3, 1 / 3],
    "quad": [1 / 4, 1 / 4, 1 / 4, 1 / 4],
}
# The straight pieces between the nodes of a curved facet.
_PIECES = {"line3": [[0, 2], [2, 1]], "triangle6": [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]}
_FLAT = 1e-4  # of a face's width; printed coordinates can be this far from its plane
_MISFIT = 0.05  # of the greatest force, as programs measure the area of a curved facet in different ways


def _sizes(corners: np.ndarray) -> np.ndarray:
    """Lengths, or twice the areas."""
    a, b, *c = corners.swapaxes(0, 1)
    return np.linalg.norm(np.cross(c[0] - a, c[-1] - b) if c else b - a, axis=1)


class Traction(NamedTuple):
    """One component of a load that is linear in space."""

    total: float
    moment: np.ndarray  # the sum of each force times its arm


class Face(NamedTuple):
    """The arms are from the centroid and in units of the face's size, so a mesh may be shifted or scaled."""

    nodes: np.ndarray
    shares: np.ndarray
    arms: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, facets: Block) -> "Face":
        nodes, which = np.unique(facets.vertices.ravel(), return_inverse=True)
        places, corners = with_z(points[nodes].astype(np.float64)), corners_of(facets).shape[1]
        rows = places[which.reshape(facets.vertices.shape)]
        sizes = _sizes(rows[:, :corners])
        if pieces := _PIECES.get(facets.kind):  # their chords miss a quarter of what the facet's own do
            sizes = np.abs(4 * sum(_sizes(rows[:, piece]) for piece in pieces) - sizes) / 3
        whole = max(sizes.sum(), np.finfo(float).tiny)
        shares = np.bincount(which, np.outer(sizes / whole, SHARES[facets.kind]).ravel())
        return cls(nodes, shares, (places - shares @ places) / whole ** (1 if corners == 2 else 0.5))

    def forces(self, traction: Traction) -> np.ndarray:
        inertia = self.arms.T * self.shares @ self.arms
        slope = np.linalg.lstsq(inertia, traction.moment, rcond=_FLAT**2)[0]
        return self.shares * (traction.total + self.arms @ slope)

    def traction(self, forces: np.ndarray) -> Traction | None:
        """That which these forces stand for, if they are all equal or follow a linear law."""
        found = Traction(float(forces.sum()), forces @ self.arms)
        spread = self.forces(found)
        if np.ptp(forces) == 0:  # on a steeply graded mesh, no traction of one sign has their moment
            return found if (spread * found.total >= 0).all() else None
        return found if np.abs(spread - forces).max() <= _MISFIT * np.abs(forces).max() else None

    def is_like(self, other: "Face") -> bool:
        """Of the same nodes: whether the same forces on both are the same load."""
        return np.allclose(self.shares, other.shares, rtol=_FLAT, atol=0)
