"""Smoothing second-order cells: the methods move the corners, and the mid-side nodes follow.

Each such node keeps its offset from the middle of its edge. Curved walls stay as they are, and where the
offsets would fold a cell that has changed its shape, its corners give back part of their moves.
"""

from typing import Any

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import add_scaled, atomic_max, atomic_min, contains, entry, sub, take, widen
from planish.domain.checks import copy_checked
from planish.domain.input import Loaded
from planish.domain.scoring import centre_of
from planish.domain.working import PINNED, Tables, cell_shape
from planish.errors import PlanishError, TangleError
from planish.fields.arrays import is_continuous
from planish.fields.quadratic import quadratic_fields
from planish.fields.source import Source
from planish.geometry.model import Surface
from planish.memory import Array
from planish.metric.field import Sizing
from planish.numerics.quadratic import Nodes, chord_middle, jacobian_bounds, net_of, node_of
from planish.numerics.simplex import FLAT, determinant, spokes_of
from planish.numerics.vectors import EPSILON, distance, norm
from planish.topology.elements import ABSENT, element_of, is_cell
from planish.topology.faults import Faults
from planish.topology.location import Background
from planish.topology.stars import smallest_star, star

STRAIGHT = 1e-7  # the offset of a straight edge's node, over the edge's length
SAFE_JACOBIAN = 0.3  # over that of the straight cell; one that was below this may lose only a little
KEEP = 0.9
FOLDED = -1e-3  # in the same measure. The Jacobian of a quarter-point cell is 0 at its tip, and meant to be
HALVINGS = 3  # of a move, before it is given up


@device_function
def _is_curved(points: Table, nodes: Nodes, cell: int, i: int, j: int) -> bool:
    node, middle = points[node_of(nodes, cell, i, j)], chord_middle(points, nodes, cell, i, j)
    length = 2.0 * distance(middle, points[entry(nodes.cells, cell, i)])
    return distance(node, middle) > STRAIGHT * length + 8 * EPSILON * norm(middle)


@kernel
def _survey(cell: int, mesh: Tables, nodes: Nodes, held: Table, owners: Table, faults: Table) -> None:
    """Give each node a cell, and pin the ends of held nodes and the vertices of curved walls."""
    corners = len(nodes.cells[0])
    surface = len(mesh.points[0]) == corners
    for i in range(corners):
        a = entry(nodes.cells, cell, i)
        atomic_max(owners, a, cell)
        for j in range(i):
            b, node = entry(nodes.cells, cell, j), node_of(nodes, cell, i, j)
            atomic_max(owners, node, cell)
            for place in star(mesh.stars, node):
                if is_cell(mesh.stars.elements[element_of(widen(mesh.stars.members[place]))]):
                    atomic_min(faults, 0, node)
            if held[node]:
                mesh.freedom[a] = mesh.freedom[b] = PINNED
            if _is_curved(mesh.points, nodes, cell, i, j):
                for place in star(mesh.stars, smallest_star(mesh.stars, (a, b))):
                    row = mesh.stars.elements[element_of(widen(mesh.stars.members[place]))]
                    if (surface or not is_cell(row)) and contains(row, a) and contains(row, b):
                        for vertex in row:
                            if vertex != ABSENT:
                                mesh.freedom[vertex] = PINNED


@kernel
def _follow(cell: int, nodes: Nodes, owners: Table, before: Table, points: Table, moved: Table) -> None:
    for i in range(len(nodes.cells[0])):
        for j in range(i):
            node = node_of(nodes, cell, i, j)
            if owners[node] == cell:
                shift = sub(chord_middle(points, nodes, cell, i, j), chord_middle(before, nodes, cell, i, j))
                point = add_scaled(before[node], shift, 1.0)
                moved[node] |= point != points[node]
                points[node] = point


@device_function
def _jacobians(points: Table, nodes: Nodes, cell: int) -> tuple[float, float]:
    """The `jacobian_bounds`, over the Jacobian of the straight cell."""
    row = nodes.cells[cell]
    lower, upper = jacobian_bounds(net_of(row, points, nodes, cell))
    straight = abs(determinant(spokes_of(take(points, row))))
    return (lower / straight, upper / straight) if straight > 0.0 else (-1.0, -1.0)


@kernel
def _check(cell: int, mesh: Tables, nodes: Nodes, before: Table, wanted: Table, blamed: Table) -> None:
    """A cell whose corners have given way must not be worse than at both ends of their moves."""
    row = nodes.cells[cell]
    corners = take(mesh.points, row)
    if corners == take(before, row):
        return
    lower, _ = _jacobians(mesh.points, nodes, cell)
    sound = lower >= SAFE_JACOBIAN or lower > max(KEEP * _jacobians(before, nodes, cell)[0], 0.0)
    if sound and corners != take(wanted, row):
        bar = min(cell_shape(before, mesh.metric, row), cell_shape(wanted, mesh.metric, row))
        sound = cell_shape(mesh.points, mesh.metric, row) >= max(bar, FLAT)
    if not sound:
        for vertex in row:
            blamed[vertex] = mesh.points[vertex] != before[vertex]


@kernel
def _give_way(i: int, vertices: Table, before: Table, points: Table, halvings: Table, moved: Table) -> None:
    vertex = vertices[i]
    halvings[vertex] += 1
    share = 0.5 if halvings[vertex] <= HALVINGS else 0.0
    points[vertex] = add_scaled(before[vertex], sub(points[vertex], before[vertex]), share)
    moved[vertex] = share > 0.0


@kernel
def _mark_folded(cell: int, points: Table, nodes: Nodes, folded: Table) -> None:
    folded[cell] = _jacobians(points, nodes, cell)[1] < FOLDED


@kernel
def _house(node: int, owners: Table, freedom: Table, homes: Table) -> None:
    if freedom[node] == PINNED and owners[node] != ABSENT:
        homes[node] = owners[node]


class SecondOrder:
    """Pins what must stay of a mesh that has just been loaded or given new points, and later mends it."""

    def __init__(self, loaded: Loaded, sizing: Sizing | None, surface: Surface | None) -> None:
        self._loaded, self._sizing = loaded, sizing
        device, work, count = loaded.device, loaded.work, loaded.cell_count
        mids = device.empty(tuple(loaded.mesh.mid_nodes.shape), np.int32)  # type: ignore[union-attr]
        copy_checked(device, loaded.mesh.mid_nodes, "mid_nodes row", work.vertex_count, mids)
        self._nodes = Nodes(work.elements, mids, loaded.turned)
        self._owners = device.full(work.vertex_count, ABSENT, np.int32)
        if surface:  # second-order walls are exact as they are, so none is taken for a smooth one
            device.copy(surface.freedom_on_flats(), work.freedom)
        faults = Faults(device, 1)
        device.run(
            _survey, count, work.tables, self._nodes, loaded.holds.vertices, self._owners, faults.table
        )
        if (node := faults.first()[0]) is not None:
            raise PlanishError(f"node {node} is the middle of an edge and also the corner of a cell")
        if sizing and sizing.varies:
            device.run(_house, work.vertex_count, self._owners, work.freedom, work.homes)
        self._before = device.clone(work.points)

    def follow(self, moved: Array) -> None:
        """Bring the mid-side nodes to the corners' new places, and note in `moved` which nodes have moved."""
        device, work, count = self._loaded.device, self._loaded.work, self._loaded.cell_count
        before, wanted = self._before, device.clone(work.points)
        halvings = device.zeros(work.vertex_count, np.uint8)
        solid = work.points.shape[1] == work.dimension  # on a surface only straight cells move
        while True:
            device.run(_follow, count, self._nodes, self._owners, before, work.points, moved)
            blamed = device.zeros(work.vertex_count, np.uint8)
            device.run(_check, count if solid else 0, work.tables, self._nodes, before, wanted, blamed)
            if not len(vertices := select(device, blamed)):
                break
            device.run(_give_way, len(vertices), vertices, before, work.points, halvings, moved)
        if self._sizing and self._sizing.varies:
            self._sizing.refresh(moved)
            self._sizing.refresh(halvings)
        if solid:
            self._refuse_folds()
        self._before = device.clone(work.points)

    def _refuse_folds(self) -> None:
        """Cells that are still folded came so, and have not moved."""
        device, work = self._loaded.device, self._loaded.work
        folded = device.empty(self._loaded.cell_count, np.uint8)
        device.run(_mark_folded, len(folded), work.points, self._nodes, folded)
        if cells := device.fetch(select(device, folded)).tolist():
            place = ", ".join(f"{x:.6g}" for x in centre_of(work, cells[0]))
            more = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
            raise TangleError(
                f"the Jacobian is negative in the second-order cell {cells[0]} at ({place}){more}. "
                "Moving corners does not mend that; check the mid-side nodes there, or refine the wall.",
                cells,
            )

    def fields(self, given: Background) -> dict[str, Any]:
        """The vertex fields, which belong to the coordinates `given`, at the present ones."""
        loaded, fields = self._loaded, self._loaded.mesh.point_data
        if not any(map(is_continuous, fields.values())):
            return dict(fields)
        source = Source(loaded.device, given, loaded.materials)
        return quadratic_fields(source, self._nodes, self._owners, loaded.work.points, fields)
