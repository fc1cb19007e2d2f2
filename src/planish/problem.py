"""All that is settled before a pass runs: the input, its constraints, the geometry and the metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.compute import DEBUG, Table, kernel, select
from planish.compute.primitives import widen
from planish.compute.rows import arange
from planish.domain import working
from planish.domain.constraints import CONSTRAINTS, CURVED_CELL, LAYER, Constraints, find_constraints
from planish.domain.input import InputMesh
from planish.domain.invariants import check_invariants
from planish.domain.options import Options
from planish.domain.periodicity import Periodicity, find_periodicity
from planish.geometry.model import GeometryModel, build_geometry
from planish.metric.field import MetricField, metric_field
from planish.metric.isotropic import implied_isotropic
from planish.metric.layers import layer_vertices
from planish.metric.stretching import deliberate_stretching
from planish.topology.location import first_cell
from planish.topology.stars import Stars


@kernel
def _find_background_cells(vertex: int, stars: Stars, cells: Table) -> None:
    cells[vertex] = first_cell(stars, vertex, widen(cells[vertex]))


@dataclass(frozen=True)
class Problem:
    input: InputMesh
    periodicity: Periodicity | None
    geometry: GeometryModel
    metric: MetricField | None  # None for shape alone
    constraints: Constraints

    @property
    def varying_metric(self) -> MetricField | None:
        """The metric, if it must be read again wherever a vertex goes."""
        return self.metric if self.metric and self.metric.varies else None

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
        self.geometry.attach(work)
        if DEBUG:
            check_invariants(work, "loading")
        return work


def pose(
    given: InputMesh, options: Options, metric: Any, reconnecting: bool, earlier: Constraints | None = None
) -> Problem:
    """With no metric, stretching that was meant becomes tensors that stay with their vertices."""
    periodicity = find_periodicity(given)
    geometry = build_geometry(given, options, periodicity)
    mesh, device, found = geometry.input, given.device, {}
    if metric is None and (rows := deliberate_stretching(mesh)) is not None:
        metric, found[LAYER] = MetricField(device, rows), layer_vertices(mesh, rows)
    if mesh.mesh.mid_nodes is not None:  # its boundary is exact as it is, and not a sample of a smooth one
        found[CURVED_CELL] = select(device, geometry.curved_vertices())
    constraints = find_constraints(mesh, options, periodicity, found, reconnecting, earlier)
    return Problem(mesh, periodicity, geometry, metric_field(mesh, metric), constraints)
