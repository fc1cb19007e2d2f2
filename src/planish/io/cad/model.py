"""From a CAD file to the arrays that the geometry is built from."""

import functools
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import atomic
from planish.io.cad.atlas import dot, norm, unit
from planish.io.cad.fitting import POWERS
from planish.io.cad.outline import Outline
from planish.io.cad.refinement import ACCURACY, shortest_sides, tessellate
from planish.io.cad.tessellation import Tessellation
from planish.io.formats import STEP_SUFFIXES, is_cad
from planish.io.scan import contents
from planish.io.source import warn

STRAIGHT_ON = math.cos(math.radians(1))  # between two curves that continue each other
POINTED = math.radians(3)  # between the patches at a pole and their mean
SMALL = 100  # times the shortest side: such a triangle may stay flat at a cusp or a tip
_MIRRORED = [0, 2, 1, 8, 7, 6, 5, 4, 3, 9]


class CadModel(NamedTuple):
    """Faces and edges are numbered from 1, in OpenCASCADE's order.

    Each net lies on its own surface or curve. Its corners are off `points` by the gaps in the CAD model.

    Attributes:
        triangles: they share their vertices across edges, and look out of their solid.
        lines: along all edges but seams and degenerate ones.
        corners: the vertices where curves end or meet, and the tips of cones.
        nets: (m + k, 10, 3), for each triangle and then each line; see `geometry.control_points`.
    """

    points: np.ndarray
    triangles: np.ndarray
    faces: np.ndarray
    lines: np.ndarray
    curves: np.ndarray
    corners: np.ndarray
    nets: np.ndarray


def _patches(outline: Outline, mesh: Tessellation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices, the face and the net of each triangle. One that is not mild stays flat."""
    faces = mesh.nodes.charts[mesh.triangles.nodes[:, 0]] - len(outline.curves)
    order = np.argsort(faces, kind="stable")
    faces, triangles = faces[order], mesh.triangles.take(order)
    vertices, nets, flat = mesh.nodes.vertices[triangles.nodes], triangles.nets, ~triangles.mild
    nets[flat] = POWERS / 3 @ mesh.nodes.points[triangles.nodes[flat]]
    bounds = np.searchsorted(faces, np.arange(len(outline.faces) + 1))
    for face, rows in zip(outline.faces, map(slice, bounds, bounds[1:]), strict=True):
        if face.plane is not None:
            origin, normal = face.plane
            nets[rows] -= ((nets[rows] - origin) @ normal)[:, :, None] * normal
        if face.reversed:
            vertices[rows], nets[rows] = vertices[rows][:, _MIRRORED[:3]], nets[rows][:, _MIRRORED]
    return vertices, faces + 1, nets


def _line_nets(curves: np.ndarray) -> np.ndarray:
    """A line is a triangle whose third corner is its second."""
    nets = curves[:, [0, 3, 3, 1, 2, 3, 3, 2, 1, 0]]
    nets[:, 9] = nets[:, 3:9].sum(axis=1) / 4 - nets[:, :3].sum(axis=1) / 6
    return nets


def _junctions(outline: Outline, lines: np.ndarray, curves: np.ndarray, nets: np.ndarray) -> np.ndarray:
    """A curve that runs straight on into itself does not end, nor does one that only a seam has cut."""
    count, at = len(outline.vertices), lines < len(outline.vertices)
    leaving, numbers, vertices = np.zeros((count, 3)), np.zeros(count, np.int64), lines[at]
    np.add.at(leaving, vertices, unit(nets[:, [1, 2]] - nets[:, [0, 3]])[at])
    own = np.column_stack([curves, curves])[at]
    numbers[vertices] = own
    several = np.bincount(vertices, numbers[vertices] != own, count) > 0
    several[[end for curve in outline.curves if curve.seam for end in curve.ends]] = False
    several[[vertex for face in outline.faces for vertex, _ in face.poles]] = False
    valences, smooth = np.bincount(vertices, minlength=count), dot(leaving, leaving) < 2 - 2 * STRAIGHT_ON
    return np.flatnonzero((valences > 0) & ((valences != 2) | several | ~smooth))


def _tips(outline: Outline, triangles: np.ndarray, faces: np.ndarray, nets: np.ndarray) -> list[int]:
    tips = []
    for number, face in enumerate(outline.faces, 1):
        own = slice(*np.searchsorted(faces, [number, number + 1])) if face.poles else slice(0)
        for vertex, _ in face.poles:
            rows, corners = np.nonzero(triangles[own] == vertex)
            apex, onward, back = (
                nets[own][rows, k] for k in (corners, 3 + 2 * corners, 3 + (2 * corners + 5) % 6)
            )
            normals = unit(np.cross(onward - apex, back - apex))
            if (normals @ unit(normals.sum(axis=0)) < math.cos(POINTED)).any():
                tips.append(vertex)
    return tips


def _shortfall(mesh: Tessellation, first_face: int) -> str | None:
    """Where the limits on refinement have left patches too far from the model."""
    triangles = mesh.triangles
    charts, corners = mesh.nodes.charts[triangles.nodes[:, 0]], mesh.nodes.points[triangles.nodes]
    sizes, lengths = norm(corners - corners[:, [1, 2, 0]]).max(axis=1), mesh.lengths[charts]
    errors = np.where(
        triangles.mild, triangles.errors, sizes * (sizes > SMALL * shortest_sides(mesh, triangles.nodes))
    )
    if not (errors > ACCURACY * lengths).any():
        return None
    worst = (errors / lengths).argmax()
    place = ", ".join(f"{x:.6g}" for x in corners[worst].mean(axis=0))
    return (
        f"face {charts[worst] - first_face + 1} is followed only to within {errors[worst]:.2g}, "
        f"near ({place}); it has a fault there, or the model has too much detail"
    )


def _model(outline: Outline, mesh: Tessellation) -> CadModel:
    triangles, faces, patches = _patches(outline, mesh)
    numbers = np.array([0 if curve.seam else curve.number for curve in outline.curves])[mesh.segments.charts]
    order = np.lexsort([mesh.segments.parameters[:, 0], numbers])
    order = order[numbers[order] > 0]
    segments, curves = mesh.segments.take(order), numbers[order]
    junctions = _junctions(outline, segments.vertices, curves, segments.nets)
    corners = np.union1d(junctions, np.array(_tips(outline, triangles, faces, patches), np.int64))
    used = np.union1d(triangles, segments.vertices)
    triangles, lines, corners = (
        np.searchsorted(used, rows) for rows in (triangles, segments.vertices, corners)
    )
    integers = (rows.astype(np.int32) for rows in (triangles, faces, lines, curves, corners))
    return CadModel._make(
        (mesh.points[used], *integers, np.concatenate([patches, _line_nets(segments.nets)]))
    )


@functools.lru_cache(maxsize=2)
def _read(path: Path, is_step: bool, space: int, *stamp: int) -> tuple[CadModel, str | None]:
    try:
        from planish.io.cad.opencascade import read_outline
    except ImportError as error:
        raise PlanishError(
            f"STEP and BREP files need OpenCASCADE: pip install 'planish[cad]' ({error})"
        ) from None
    outline = read_outline(contents(path), is_step, with_faces=space == 3)
    mesh = tessellate(outline)
    return _model(outline, mesh), _shortfall(mesh, len(outline.curves))


def read_cad(path: str | os.PathLike[str], space: int) -> CadModel:
    """The model in a STEP or BREP file, in the file's own unit. With `space` 2 it has only lines."""
    with atomic.naming("read", path) as path:
        if not is_cad(path):
            raise PlanishError("a CAD file ends in .step, .stp, .brep or .brp")
        status, is_step = path.stat(), path.suffix.lower() in STEP_SUFFIXES
        model, shortfall = _read(path.resolve(), is_step, space, status.st_size, status.st_mtime_ns)
        if shortfall:
            warn(path, shortfall)
        return CadModel._make(rows.copy() for rows in model)
