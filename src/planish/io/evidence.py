"""What a file says of the CAD model under a mesh, in a form that shows where it has ceased to be true."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from planish.io.ragged import distinct
from planish.mesh.blocks import with_z
from planish.mesh.mesh import Mesh

CURVE, FACE = 1, 2
NUMBER_BITS = 32
ENTITY_BITS = NUMBER_BITS + 1  # a face has the bit above its number set
ROUNDING = 2e-7  # of a coordinate, which may have been through 32 bits
AFFINE_MISFIT = 1e-6  # over the mesh's extent

Entity = tuple[int, int]  # a dimension and a number


class Evidence(NamedTuple):
    """It holds for the `vertices` that are still at their `places`, and have their `stars`.

    Attributes:
        incidences: sorted words from `incidences_of`. A vertex has one for each CAD curve and face that it
            is on, their borders included.
        stars: for each of `vertices`, the sum of `1 + sum(cell)` over its cells, whatever their order.
        normals: None, or for each of `vertices` a unit vector or zero.
    """

    incidences: np.ndarray
    vertices: np.ndarray
    places: np.ndarray
    stars: np.ndarray
    normals: np.ndarray | None = None

    def compare(self, places: np.ndarray, stars: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Which vertices are as they were; and the matrix, if all have been through one affine map."""
        places, alike = with_z(places), stars == self.stars
        slack = ROUNDING * np.abs(self.places).max(axis=1, keepdims=True)
        still = (np.abs(places - self.places) <= slack).all(axis=1)
        if not still.all() and np.isfinite(places).all():
            before, after = self.places - self.places.mean(axis=0), places - places.mean(axis=0)
            matrix = np.linalg.lstsq(before, after)[0]
            if np.abs(before @ matrix - after).max() <= AFFINE_MISFIT * np.abs(after).max():
                return alike, matrix
        return alike & still, None

    def renumbered(self, old: Mesh, new: Mesh, old_to_new: np.ndarray) -> "Evidence | None":
        """What still holds in `old`, for the same cells in `new`, without the vertices that map to -1."""
        if self.vertices[-1] >= len(old.points):
            return None
        holds = self.compare(old.points[self.vertices], _stars(old, self.vertices))[0]
        holds &= old_to_new[self.vertices] >= 0
        words, vertices = self.incidences_at(holds), old_to_new[self.vertices[holds]].astype(np.int64)
        words = old_to_new[vertices_in(words)].astype(np.int64) << ENTITY_BITS | codes_in(words)
        normals = None if self.normals is None else self.normals[holds]
        return (
            Evidence(words, vertices, self.places[holds], _stars(new, vertices), normals)
            if holds.any()
            else None
        )

    def incidences_at(self, chosen: np.ndarray) -> np.ndarray:
        """`chosen` has a flag for each of `vertices`."""
        if chosen.all():
            return self.incidences
        return self.incidences[chosen[np.searchsorted(self.vertices, vertices_in(self.incidences))]]


def sorted_set(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing is slow for large numbers."""
    values = np.sort(values, axis=None)
    return values[np.diff(values, prepend=values[:1] - 1) != 0]


def incidences_of(dimension: int, rows: np.ndarray, numbers: np.ndarray | int) -> np.ndarray:
    """Words which say that the vertices of each row are on that curve or face. The number 0 says nothing."""
    rows = rows[:, None] if rows.ndim == 1 else rows
    each = np.broadcast_to(np.asarray(numbers, np.int64), len(rows))
    known = (each > 0) & (each < 2**31)
    words = rows[known].astype(np.int64) << ENTITY_BITS | each[known, None]
    return words.ravel() | (dimension - CURVE) << NUMBER_BITS


def vertices_in(incidences: np.ndarray) -> np.ndarray:
    return incidences >> ENTITY_BITS


def codes_in(incidences: np.ndarray) -> np.ndarray:
    """One number for each entity, whether curve or face."""
    return incidences & (1 << ENTITY_BITS) - 1


def dimensions_in(incidences: np.ndarray) -> np.ndarray:
    return (incidences >> NUMBER_BITS & 1) + CURVE


def numbers_in(incidences: np.ndarray) -> np.ndarray:
    return incidences & (1 << NUMBER_BITS) - 1


def entities_in(incidences: np.ndarray) -> set[Entity]:
    codes = sorted_set(codes_in(incidences))
    return set(zip(dimensions_in(codes).tolist(), numbers_in(codes).tolist(), strict=True))


def merged(parts: Iterable[np.ndarray]) -> np.ndarray:
    return sorted_set(np.concatenate([np.empty(0, np.int64), *parts]))


def _stars(mesh: Mesh, vertices: np.ndarray) -> np.ndarray:
    sums = 1 + mesh.cells @ np.ones(mesh.cells.shape[1])
    totals = [np.bincount(corners, sums, len(mesh.points))[vertices] for corners in mesh.cells.T]
    return np.sum(totals, axis=0).astype(np.int64)


def record(mesh: Mesh, incidences: np.ndarray, normals: np.ndarray | None = None) -> Evidence | None:
    """For a mesh that has just been read. `normals` has a row for each of its vertices."""
    vertices = sorted_set(vertices_in(incidences))
    if normals is not None:
        vertices = merged([vertices, np.flatnonzero(normals.any(axis=1))])
        normals = normals[vertices]
    if not len(vertices):
        return None
    return Evidence(incidences, vertices, with_z(mesh.points[vertices]), _stars(mesh, vertices), normals)


def with_other_cells(evidence: Evidence | None, old: Mesh, new: Mesh) -> Evidence | None:
    """For cells that fill the same domain. What had ceased to hold gets a sum that no star has."""
    if evidence is None or evidence.vertices[-1] >= len(old.points):
        return None
    holds = _stars(old, evidence.vertices) == evidence.stars
    return evidence._replace(stars=np.where(holds, _stars(new, evidence.vertices), -1))


def whole_entities(mesh: Mesh, evidence: Evidence | None) -> np.ndarray:
    """The incidences of the curves and faces of a host mesh of which no part has been changed."""
    if evidence is None or evidence.vertices[-1] >= len(mesh.points):
        return merged([])
    holds, _ = evidence.compare(mesh.points[evidence.vertices], _stars(mesh, evidence.vertices))
    changed = codes_in(evidence.incidences_at(~holds))
    return evidence.incidences[~np.isin(codes_in(evidence.incidences), changed)]


def vertices_at(points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The vertex that is exactly at each place, or -1 if there is none or more than one."""
    points, places = with_z(points), with_z(places)
    near = np.flatnonzero(np.isin(points[:, 0], places[:, 0]))
    firsts, spots = distinct(list(np.concatenate([points[near], places]).T))
    alone = np.bincount(spots[: len(near)], minlength=len(firsts)) == 1
    found = np.full(len(firsts), -1)
    found[alone] = near[firsts[alone]]
    return found[spots[len(near) :]]
