"""The ridges and corners that the geometry finds in a mesh, and the edges on its silhouette."""

from typing import NamedTuple

import numpy as np

from planish.domain.input import load
from planish.domain.options import Options
from planish.domain.periodicity import find_periodicity
from planish.domain.working import FIXED
from planish.geometry.model import build_geometry
from planish.io.surfaces.welding import edge_keys, ends_of, sides_of
from planish.report.camera import Camera, in_space
from planish.report.quality import Quality
from planish.topology.elements import ABSENT


class Features(NamedTuple):
    """On the host. In a plane mesh the lines of the boundary and of the interfaces stand for the ridges."""

    points: np.ndarray  # with three coordinates
    facets: np.ndarray  # the triangles of a surface, or of a volume's boundary and interfaces
    ridges: np.ndarray
    corners: np.ndarray

    def silhouette(self, camera: Camera) -> np.ndarray:
        """The edges whose two triangles appear on the same side of them."""
        starts, ends, apexes = sides_of([self.facets])
        seen = (self.points - camera.centre) @ camera.axes[:2].T / camera.pixel
        low, high = np.minimum(starts, ends), np.maximum(starts, ends)
        along, across = seen[high] - seen[low], seen[apexes] - seen[low]
        on_left = along[:, 0] * across[:, 1] > along[:, 1] * across[:, 0]
        keys = np.sort(2 * edge_keys(low, high) + on_left)
        folds = keys[1:][keys[1:] == keys[:-1]] // 2
        return ends_of(folds)


def features_of(measured: Quality, options: Options) -> Features:
    """As a verb with these options would find them."""
    device = measured.input.device
    given = load(device, measured.mesh, options.materials)
    geometry = build_geometry(given, options, find_periodicity(given))
    mesh = geometry.input
    first = 0 if mesh.is_surface else mesh.cell_count
    rows = device.fetch(mesh.elements[first : mesh.element_count])
    is_line = rows[:, 2] == ABSENT
    used = np.zeros(mesh.vertex_count, bool)
    used[rows[rows != ABSENT]] = True
    corners = np.flatnonzero(used & (device.fetch(geometry.classification)[: len(used)] == FIXED))
    return Features(in_space(device.fetch(mesh.points)), rows[~is_line, :3], rows[is_line, :2], corners)
