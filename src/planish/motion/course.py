"""A displacement in any of its forms, as the places of the body's vertices at each share of the way."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from planish.compute.rows import as_type, gather, scatter
from planish.domain.checks import LARGEST_COORDINATE
from planish.domain.input import InputMesh
from planish.domain.periodicity import find_periodicity
from planish.errors import PlanishError
from planish.geometry.callback import asks_where
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.motion.body import (
    Body,
    boundary_rows,
    check_movable,
    named_vertices,
    refuse_torn_blocks,
    unit_normals,
    with_pivots,
)
from planish.topology.elements import ABSENT

# Of the way: where a path is asked which vertices it moves. No periodic motion is at rest at the first.
SAMPLES = 0.381966, 1.0
DETOUR, SHORTEST_DETOUR = 0.25, 1 / 64  # of a step; and of the way, as a path may stop and turn back
LEAST_JUMP = 0.05  # of the whole displacement or the body's size: no path goes so far in the shortest step
ROUNDING = 1e-12  # of the mesh's extent: a displacement that counts as none
# A piece turns with a larger one if that explains how their centres move apart, but for the first share. If
# those are within so many times the sum of their radii, as with a wing and its flap, the second will do.
UNEXPLAINED, UNEXPLAINED_NEARBY, NEARBY = 0.05, 0.5, 2.0
MOST_DEFLECTION = 1.0  # between their rotations: the chord of 60°
MOST_ASSEMBLIES = 16  # that are looked for, from the largest piece down
UPRIGHT = 1e-3  # the angle by which a turn may tilt a wall that the piece meets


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


def _assemblies(fit: Moments, turns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each piece, the number of the largest that it turns with, as the blades of a rotor do."""
    (first, last), leaders = fit.centres, np.full(len(turns), ABSENT)
    turning = (turns != np.eye(first.shape[1])).any(axis=(1, 2))
    radii = np.sqrt(np.trace(fit.squares, axis1=1, axis2=2))
    for _ in range(MOST_ASSEMBLIES):
        if not (left := turning & (leaders == ABSENT)).any():
            break
        leader = np.argmax(counts * left)
        old, new = first - first[leader], last - last[leader]
        misses, ways = (np.linalg.norm(new - each, axis=1) for each in (old @ turns[leader].T, old))
        alike = np.linalg.norm(turns - turns[leader], axis=(1, 2)) < np.sqrt(2) * MOST_DEFLECTION
        near = np.linalg.norm(old, axis=1) < NEARBY * (radii + radii[leader])
        leaders[left & alike & (misses <= np.where(near, UNEXPLAINED_NEARBY, UNEXPLAINED) * ways)] = leader
    return np.where(leaders == ABSENT, np.arange(len(turns)), leaders)


class Course:
    """A piece, or an assembly of them, turns about its centre as that goes straight.

    If that would take it off a wall that it meets, its vertices go straight.

    Attributes:
        body: by default, the vertices of the boundary that are displaced, and their pivots. It may have none.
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
            vertices, rows = np.unique(boundary_rows(mesh), return_inverse=True)
            shifts = np.hstack(
                [self._shifts(vertices, share) for share in (SAMPLES if self.timed else [1.0])]
            )
            moves = np.abs(shifts).max(axis=1) > ROUNDING * np.ptp(mesh.box, axis=0).max()
            places = gather(mesh.device, points, as_type(mesh.device, vertices, np.int32))
            vertices = vertices[with_pivots(rows[:, : mesh.space], mesh.device.fetch(places), shifts, moves)]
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
            (np.abs(shifts).max(axis=1) > LARGEST_COORDINATE, f"is beyond {LARGEST_COORDINATE:g}"),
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

    def refuse_jump(self, now: np.ndarray, share: float) -> None:
        """For a share that is next to the one at which the body is `now`."""
        way = np.abs(self.at(share) - now).max()
        if self.timed and way > LEAST_JUMP * max(
            np.abs(self.end - self.start).max(), np.ptp(now, axis=0).max()
        ):
            raise PlanishError(
                f"the path jumps by {way:.3g} at {share:.2%} of its way. It must give the displacement, not "
                "the place, and go on from zero without a break"
            )

    def at(self, share: float) -> np.ndarray:
        if share == 1.0:
            return self.end
        if self.timed:
            return self.start + self._shifts(self._vertices, share)
        pieces, ((first, last), (old, new), _, _), turns = self._turning
        offsets = old + share * (np.vecmat(new, turns[pieces]) - old)
        return (first + share * (last - first))[pieces] + np.matvec(_part_of(turns, share)[pieces], offsets)

    def _turns(self, pieces: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Of each of these pieces: its rotation, or none if that tilts a facet that it meets."""
        mesh, fit = self._mesh, moments(pieces, self.start, self.end)
        turns, rows = _best_rotations(fit.products), boundary_rows(mesh)[:, : mesh.space]
        own = np.full(mesh.vertex_count, ABSENT)
        own[self._vertices] = pieces
        rows = rows[(own[rows] == ABSENT).any(axis=1) & (own[rows] != ABSENT).any(axis=1)]
        if len(rows := rows[rows[:, -1] != rows[:, 0]]):
            normals, met = unit_normals(mesh.device.fetch(self._points)[rows]), own[rows].max(axis=1)
            tilts = np.linalg.norm(np.matvec(turns[met], normals) - normals, axis=1)
            turns[met[tilts > UPRIGHT]] = np.eye(mesh.space)
        return fit, turns

    @cached_property
    def _turning(self) -> tuple[np.ndarray, Moments, np.ndarray]:
        """The assembly of each vertex, and the moments and the rotation of each assembly."""
        pieces = self.body.pieces
        leaders = _assemblies(*self._turns(pieces), np.bincount(pieces))
        assemblies = np.unique(leaders, return_inverse=True)[1][pieces]
        return assemblies, *self._turns(assemblies)
