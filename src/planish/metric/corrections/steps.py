"""Approach a metric in steps: no size may be far below the extent that the mesh has in its direction.

A cell is measured in the metric of one corner. Where that is far finer than the cell, a flat cell and a
sound one measure alike, and the passes breed flat ones. The limit gives way as the mesh follows, and stays
beside edges that may not be split, where it takes up what the floors of `held` leave.
"""

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, filled, scale, sub
from planish.domain.working import Tables, WorkingMesh
from planish.metric.isotropic import as_tensors
from planish.numerics.ellipsoids import greatest, least, values_of
from planish.numerics.frames import apply_matrix
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import as_metric
from planish.numerics.vectors import higher, lower, magnitudes
from planish.topology.elements import ABSENT
from planish.topology.stars import others_at, star

TINY = 1e-150  # a length that keeps a vertex without edges from dividing by zero


@device_function
def _extents(mesh: Tables, vertex: int, axes: Row) -> Row:
    """Of a vertex's edges, along each of the axes."""
    point = mesh.points[vertex]
    extents = filled(point, 0.0)
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT:
                extents = higher(extents, magnitudes(apply_matrix(axes, sub(mesh.points[other], point))))
    return extents


@kernel
def _hold_back(vertex: int, mesh: Tables, step: float, lasting: int, found: Table) -> None:
    values, axes = eigen(mesh.metric[vertex][:-1])
    allowed = lower(values, values_of(scale(_extents(mesh, vertex, axes), 1.0 / step), TINY))
    if lasting:
        share = min(allowed[0] / values[0], allowed[1] / values[1], allowed[-1] / values[-1])
        allowed = lower(allowed, scale(values, min(share * greatest(values) / least(values), 1.0)))
    if allowed != values:
        mesh.metric[vertex], found[0] = as_metric(compose(allowed, axes)), 1


def hold_back(work: WorkingMesh, step: float, lasting: bool) -> bool:
    """Change the working metric so that no edge is longer than `step` along one of its axes.

    If that is `lasting`, it stretches cells in the given metric no more than that does in space. So a layer
    on a held wall keeps its height, and regular cells do not become needles.
    Returns whether there was any need.
    """
    found = work.device.zeros(1, np.uint8)
    with as_tensors(work):
        work.device.run(_hold_back, work.vertex_count, work.tables, step, lasting, found)
    return bool(work.device.fetch(found)[0])
