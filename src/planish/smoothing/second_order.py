"""Smoothing second-order cells: the methods move the corners, and the mid-side nodes follow.

Each such node keeps its offset from the middle of its edge. Curved facets stay as they are, and where the
offsets would fold a cell that has changed its shape, its corners give back part of their moves.
"""

from typing import Any

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import add_scaled, sub, take
from planish.domain.scoring import centre_of
from planish.domain.working import Tables, WorkingMesh, cell_shape
from planish.errors import TangleError
from planish.fields.arrays import is_continuous
from planish.fields.quadratic import quadratic_fields
from planish.fields.source import Source
from planish.io.ids import cell_name
from planish.memory import Array
from planish.metric.field import refresh
from planish.numerics.quadratic import Nodes, cell_net, chord_middle, jacobian_bounds, node_of
from planish.numerics.simplex import FLAT
from planish.problem import Problem
from planish.topology.location import Background

SAFE_JACOBIAN = 0.3  # over that of the straight cell; one that was below this may lose only a little
KEEP = 0.9
FOLDED = -1e-3  # in the same measure. The Jacobian of a quarter-point cell is 0 at its tip, and meant to be
HALVINGS = 3  # of a move, before it is given up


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
    return jacobian_bounds(cell_net(points, nodes, cell))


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


class SecondOrder:
    """Keeps the mid-side nodes of a working mesh in step with its corners."""

    def __init__(self, problem: Problem, work: WorkingMesh) -> None:
        self._input, self._metric, self._work = problem.input, problem.varying_metric, work
        self._nodes, self._owners = problem.input.mid_nodes
        self._before = work.device.clone(work.points)

    def follow(self, moved: Array) -> None:
        """Bring the mid-side nodes to the corners' new places, and note in `moved` which nodes have moved."""
        device, work, count = self._input.device, self._work, self._input.cell_count
        before, wanted = self._before, device.clone(work.points)
        halvings = device.zeros(work.vertex_count, np.uint8)
        solid = not work.is_surface  # on a surface only straight cells move
        while True:
            device.run(_follow, count, self._nodes, self._owners, before, work.points, moved)
            blamed = device.zeros(work.vertex_count, np.uint8)
            device.run(_check, count if solid else 0, work.tables, self._nodes, before, wanted, blamed)
            if not len(vertices := select(device, blamed)):
                break
            device.run(_give_way, len(vertices), vertices, before, work.points, halvings, moved)
        refresh(work, self._metric, moved)
        refresh(work, self._metric, halvings)
        if solid:
            self._refuse_folds()
        self._before = device.clone(work.points)

    def _refuse_folds(self) -> None:
        """Cells that are still folded came so, and have not moved."""
        device, work = self._input.device, self._work
        folded = device.empty(self._input.cell_count, np.uint8)
        device.run(_mark_folded, len(folded), work.points, self._nodes, folded)
        if cells := device.fetch(select(device, folded)).tolist():
            place = ", ".join(f"{x:.6g}" for x in centre_of(work, cells[0]))
            more = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
            raise TangleError(
                f"the Jacobian is negative in the second-order {cell_name(self._input.mesh, cells[0])} "
                f"at ({place}){more}. Moving corners does not repair that, but improve does.",
                cells,
            )

    def fields(self, given: Background) -> dict[str, Any]:
        """The vertex fields, which belong to the coordinates `given`, at the present ones."""
        input_mesh, fields = self._input, self._input.mesh.point_data
        if not any(map(is_continuous, fields.values())):
            return dict(fields)
        source = Source(input_mesh.device, given, input_mesh.materials)
        return quadratic_fields(source, self._nodes, self._owners, self._work.points, fields)
