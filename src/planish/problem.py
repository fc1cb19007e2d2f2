"""All that is settled before a pass runs: the input, its constraints, the geometry and the metric."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from planish.compute import DEBUG, Table, kernel, select
from planish.compute.primitives import widen
from planish.compute.rows import arange
from planish.domain import working
from planish.domain.changes import deviation, size_change
from planish.domain.constraints import (
    AT_CROSSING,
    CONSTRAINTS,
    CURVED_CELL,
    LAYER,
    NEAR_CROSSING,
    Constraints,
    find_constraints,
    with_more,
)
from planish.domain.input import InputMesh
from planish.domain.invariants import check_invariants
from planish.domain.options import Options
from planish.domain.periodicity import Periodicity, find_periodicity
from planish.domain.validity import vertices_to_hold
from planish.geometry.model import GeometryModel, build_geometry
from planish.metric.curved import along_walls
from planish.metric.field import MetricField, metric_field
from planish.metric.isotropic import implied_isotropic
from planish.metric.layers import layer_vertices
from planish.metric.stretching import deliberate_stretching
from planish.topology.location import first_cell
from planish.topology.stars import Stars


@kernel
def _find_background_cells(vertex: int, stars: Stars, cells: Table) -> None:
    cells[vertex] = first_cell(stars, vertex, widen(cells[vertex]))


class Changes(NamedTuple):
    deviation: float  # how far the boundary has moved
    size_change: dict[int | None, float]  # by what share each material has grown


@dataclass(frozen=True)
class Problem:
    input: InputMesh
    periodicity: Periodicity | None
    geometry: GeometryModel
    metric: MetricField | None  # None for shape alone
    constraints: Constraints
    attempt: int = 0  # how many have failed the last check
    held: int = 0  # how many vertices the last of those has cost

    @property
    def varying_metric(self) -> MetricField | None:
        """The metric, if it must be read again wherever a vertex goes."""
        return self.metric if self.metric and self.metric.varies else None

    @property
    def whole_input(self) -> InputMesh:
        """One with all the walls, and the cells at them, even if the working mesh is a piece."""
        return self.input

    def in_all(self, cells: int, expected: float) -> tuple[int, float]:
        """The counts that steer the whole mesh, given those of the working mesh, which may be a piece."""
        return cells, expected

    def after_check(self, work: working.WorkingMesh) -> "Problem | None":
        """None if what has become of the mesh is valid; else the problem to try instead."""
        reconnected = self.constraints.elements is not None
        held = (
            vertices_to_hold(self.input, work, self.attempt, reconnected) if self.geometry.patches else None
        )
        if held is None:
            return None
        reason = AT_CROSSING if self.attempt else NEAR_CROSSING  # which still lets a surface's cells be split
        constraints = with_more(self.input, self.periodicity, self.constraints, held, reason)
        return dataclasses.replace(self, constraints=constraints, attempt=self.attempt + 1, held=len(held))

    def notes(self, work: working.WorkingMesh) -> Iterator[str]:
        if self.attempt:
            yield f"the boundary was held at {self.held:,} vertices, as surfaces would have crossed"
        if beyond := self.geometry.facets_beyond(work):
            yield (
                f"{beyond:,} facets are further from the geometry than max_deviation; only adapt refines for "
                "that, and not where min_size or held parts forbid it"
            )

    def changes(self, work: working.WorkingMesh) -> Changes:
        return Changes(
            deviation(self.input, work), size_change(self.input, work, self.geometry.options.materials)
        )

    def working_mesh(self) -> working.WorkingMesh:
        """A copy of the input. Its elements are the input's own, unless the job is to reconnect them."""
        mesh, device, reconnecting = self.input, self.input.device, self.constraints.elements is not None
        topology = mesh.topology.copy() if reconnecting else mesh.topology
        work = working.WorkingMesh(topology, self.periodicity.rotations if self.periodicity else None)
        work.add(working.POINTS, mesh.points)
        work.add(working.CLASSIFICATION, self.geometry.classification)
        work = work.holding(self.constraints.vertices)
        if self.metric:
            work.add(working.METRIC, self.metric.rows)
        else:
            work.add(working.ISOTROPIC_METRIC, implied_isotropic(mesh))
        if self.metric or reconnecting:
            first_order = mesh.mesh.mid_nodes is None
            owners = device.zeros(mesh.vertex_count, np.int32) if first_order else mesh.mid_nodes.owners
            work.add(working.BACKGROUND_CELLS, owners)
            device.run(_find_background_cells, mesh.vertex_count, mesh.stars, work[working.BACKGROUND_CELLS])
        if self.geometry.patches or reconnecting:
            work.add(working.PARENTS, arange(device, mesh.element_count))
        if reconnecting:
            work.add(CONSTRAINTS, self.constraints.elements)
        if self.periodicity:
            self.periodicity.attach(work, mesh.cell_count)
        self.geometry.attach(work, self.constraints.vertices)
        if DEBUG:
            check_invariants(work, "loading")
        return work


def pose(
    given: InputMesh, options: Options, metric: Any, reconnecting: bool, earlier: Constraints | None = None
) -> Problem:
    """With no metric, stretching that was meant becomes tensors that stay with their vertices."""
    periodicity = find_periodicity(given) if reconnecting or given.mesh.mid_nodes is None else None
    geometry = build_geometry(given, options, periodicity)
    mesh, device, found = geometry.input, given.device, {}
    if metric is None and (rows := deliberate_stretching(mesh)) is not None:
        metric, found[LAYER] = MetricField(device, rows), layer_vertices(mesh, rows)
    if mesh.mesh.mid_nodes is not None and not reconnecting:  # `smooth` keeps the offsets of mid-side nodes
        found[CURVED_CELL] = select(device, geometry.curved_vertices())
    constraints = find_constraints(mesh, options, periodicity, found, reconnecting, earlier)
    return Problem(
        mesh, periodicity, geometry, along_walls(metric_field(mesh, metric), geometry), constraints
    )
