"""A displacement in any of its forms, as the places of the body's vertices at each share of the way."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from planish.compute.rows import as_type, gather, scatter
from planish.domain.input import InputMesh
from planish.domain.periodicity import find_periodicity
from planish.errors import PlanishError
from planish.geometry.callback import asks_where
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.motion.body import Body, boundary_rows, check_movable, named_vertices, refuse_torn_blocks

# Of the way: where a path is asked which vertices it moves. No periodic motion is at rest at the first.
SAMPLES = 0.381966, 1.0
DETOUR, SHORTEST_DETOUR = 0.25, 1 / 64  # of a step; and of the way, as a path may stop and turn back
ROUNDING = 1e-12  # of the mesh's extent: a displacement that counts as none


class Moments(NamedTuple):
    """Of each piece of a body at two places. The products are of the offsets from the centres."""

    centres: np.ndarray  # before and after
    offsets: np.ndarray  # before and after, for each vertex
    squares: np.ndarray  # before, with itself
    products: np.ndarray  # after, with before


def moments(pieces: np.ndarray, before: np.ndarray, after: np.ndarray) -> Moments:
    def means(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(pieces, column) for column in values.reshape(len(pieces), -1).T]
        return (np.array(sums) / np.bincount(pieces)).T.reshape(-1, *values.shape[1:])

    centres = np.array([means(before), means(after)])
    offsets = np.array([before, after]) - centres[:, pieces]
    return Moments(centres, offsets, *(means(each[:, :, None] * offsets[0][:, None]) for each in offsets))


def _best_rotations(products: np.ndarray) -> np.ndarray:
    """After Kabsch (1976)."""
    left, _, right = np.linalg.svd(products)
    left[:, :, -1] *= np.linalg.det(left @ right)[:, None]
    return left @ right


def _part_of(rotations: np.ndarray, share: float) -> np.ndarray:
    """The rotations by that share of the angles, about the same axes."""
    space = rotations.shape[1]
    full = np.tile(np.eye(3), (len(rotations), 1, 1))
    full[:, :space, :space] = rotations
    axes = np.linalg.eigh(full + full.mT)[1][:, :, -1]
    crossing = np.cross(np.eye(3), axes[:, None])
    sines, cosines = (crossing * full).sum(axis=(1, 2)), np.trace(full, axis1=1, axis2=2) - 1
    angles = share * np.arctan2(sines, cosines)[:, None, None]
    return (np.eye(3) + np.sin(angles) * crossing + (1 - np.cos(angles)) * crossing @ crossing)[
        :, :space, :space
    ]


class Course:
    """A piece that is afloat turns about its centre as that goes straight; the others' vertices go straight.

    Attributes:
        body: by default, the vertices of the boundary that are displaced. It may have none.
        timed: whether the displacement is a path, which says itself where the body is on the way.
    """

    def __init__(self, mesh: InputMesh, points: Array, materials: str | None, displacement: Any, moving: Any):
        check_movable(mesh)
        if isinstance(displacement, str):
            if displacement not in (fields := mesh.mesh.point_data):
                known = ", ".join(map(repr, fields)) or "none"
                raise PlanishError(
                    f"displacement: there is no vertex field {displacement!r}; the mesh has {known}"
                )
            displacement = fields[displacement]
        self._mesh, self._points, self._displacement = mesh, points, displacement
        self.timed = callable(displacement) and asks_where(displacement)
        if moving is None:
            vertices, least = np.unique(boundary_rows(mesh)), ROUNDING * np.ptp(mesh.box, axis=0).max()
            shifts = [self._shifts(vertices, share) for share in (SAMPLES if self.timed else [1.0])]
            vertices = vertices[np.abs(shifts).max(axis=(0, 2)) > least]
        else:
            vertices = named_vertices(mesh.mesh, materials, moving)
        self.body, self._vertices = Body(mesh, vertices), vertices
        refuse_torn_blocks(mesh.mesh, self.body.flags(mesh.vertex_count))
        self.start = mesh.device.fetch(self.body.points_in(points))
        self.end = self.start + self._shifts(vertices, 1.0) if len(vertices) else self.start
        if mesh.mesh.periodic is not None:
            self._refuse_parted_images()

    def _refuse_parted_images(self) -> None:
        mesh, device, pairs = self._mesh, self._mesh.device, on_host(self._mesh.mesh.periodic)
        if not np.isin(pairs, self._vertices).any():
            return
        scatter(device, device.borrow(self.end), self.body.numbers, moved := device.clone(self._points))
        found = (find_periodicity(dataclasses.replace(mesh, points=each)) for each in (self._points, moved))
        before, after = (each.unexplained if each else pairs for each in found)
        if len(parted := after[~np.isin(after, before).all(axis=1)]):
            raise PlanishError(
                f"the displacement parts the periodic vertices {parted[0, 0]} and {parted[0, 1]}; move all "
                "images alike, or set mesh.periodic to None"
            )

    def _shifts(self, vertices: np.ndarray, share: float) -> np.ndarray:
        mesh, device, given = self._mesh, self._mesh.device, self._displacement
        chosen, rows = as_type(device, vertices, np.int32), mesh.vertex_count
        if callable(given):
            points = mesh.hand_back(mesh.with_height(gather(device, self._points, chosen)))
            given, rows = given(points, share) if self.timed else given(points), len(vertices)
        try:
            values = as_type(device, given if hasattr(given, "shape") else np.array(given, float), np.float64)
        except (TypeError, ValueError):
            raise PlanishError(
                "displacement must be numbers, the name of a vertex field or a function"
            ) from None
        if values.shape[:-1] not in ((), (rows,)) or values.shape[-1:] not in ((mesh.space,), (3,)):
            raise PlanishError(
                f"the displacement must be one vector or have the shape {(rows, mesh.space)}, "
                f"not {tuple(values.shape)}"
            )
        if len(values.shape) == 2 and not callable(self._displacement):
            values = gather(device, values, chosen)
        shifts = np.broadcast_to(device.fetch(values), (len(vertices), values.shape[-1]))
        off_plane = np.abs(shifts[:, mesh.space :]).sum(axis=1) > ROUNDING * np.ptp(mesh.box, axis=0).max()
        for wrong, fault in (
            (~np.isfinite(shifts).all(axis=1), "is not finite"),
            (off_plane, "leaves the plane"),
        ):
            if wrong.any():
                row = wrong.argmax()
                raise PlanishError(
                    f"the displacement {fault} at vertex {vertices[row]}: {shifts[row].tolist()}"
                )
        return shifts[:, : mesh.space]

    def is_direct(self, start: float, stop: float) -> bool:
        """Whether the body keeps near the straight way between two shares, so that a step skips nothing."""
        if not self.timed or stop - start < SHORTEST_DETOUR:
            return True
        first, between, last = map(self.at, (start, start + SAMPLES[0] * (stop - start), stop))
        return bool(
            np.abs(between - first - SAMPLES[0] * (last - first)).max() <= DETOUR * np.abs(last - first).max()
        )

    def at(self, share: float) -> np.ndarray:
        if share == 1.0:
            return self.end
        if self.timed:
            return self.start + self._shifts(self._vertices, share)
        pieces = self.body.pieces
        (first, last), (old, new), _, products = moments(pieces, self.start, self.end)
        turns = np.where(self.body.afloat[:, None, None], _best_rotations(products), np.eye(old.shape[1]))
        offsets = old + share * (np.vecmat(new, turns[pieces]) - old)
        return (first + share * (last - first))[pieces] + np.matvec(_part_of(turns, share)[pieces], offsets)
