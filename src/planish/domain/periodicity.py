"""Which facets of the input are periodic, and the images of their vertices. It is found on the host."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device
from planish.compute.rows import as_type, gather, scatter
from planish.domain.checks import checked_vertices
from planish.domain.input import InputMesh
from planish.domain.working import IMAGES, LEADERS, SIDES, WorkingMesh
from planish.memory import Array
from planish.mesh.pairing import SKEW
from planish.mesh.periodicity import both_ways, components, find_motions, match_facets
from planish.topology.elements import ABSENT


class Periodicity(NamedTuple):
    """See `Periodic`. Rows for facets count from the first after the cells."""

    rotations: Array
    sides: Array
    labels: Array  # like `sides`, but the two halves that a half turn exchanges differ
    partners: Array  # for each facet its image, or else itself
    images: Array
    leaders: Array
    unmatched: np.ndarray  # the vertices of facets whose images form no facet
    unexplained: np.ndarray  # the given pairs that matching facets do not account for

    def attach(self, work: WorkingMesh, first_facet: int) -> None:
        sides = work.device.full(work.element_count, ABSENT, np.int32)
        work.device.copy(self.sides, sides[first_facet : first_facet + len(self.sides)])
        for attribute, values in ((SIDES, sides), (IMAGES, self.images), (LEADERS, self.leaders)):
            work.add(attribute, values)


def _spread_out(device: Device, count: int, rows: np.ndarray, values: np.ndarray) -> Array:
    table = device.full((count, *values.shape[1:]), ABSENT, np.int32)
    scatter(device, as_type(device, values, np.int32), as_type(device, rows, np.int32), table)
    return table


def find_periodicity(input_mesh: InputMesh) -> Periodicity | None:
    """None if no motion carries a facet. Surfaces are not matched, and nor are mid-side nodes."""
    mesh, device, count = input_mesh.mesh, input_mesh.device, input_mesh.vertex_count
    if mesh.periodic is None or not len(mesh.periodic) or input_mesh.is_surface:
        return None
    given, paired = checked_vertices("periodic", mesh.periodic, count), np.zeros(count, bool)
    given = given[~np.isin(given, device.fetch(input_mesh.mid_node_numbers)).any(axis=1)]
    if not len(given):
        return None
    paired[given] = True
    rows = device.fetch(input_mesh.elements[input_mesh.cell_count : input_mesh.facets_end])[:, :-1]
    near = np.flatnonzero((rows[:, -1] != ABSENT) & paired[rows].any(axis=1))
    paired[rows[near]] = True  # the vertices on an axis need not be listed
    vertices, local = np.flatnonzero(paired), np.cumsum(paired) - 1
    facets, pairs = local[rows[near]], local[given]
    points = device.fetch(gather(device, input_mesh.points, as_type(device, vertices, np.int32)))
    motions = both_ways(find_motions(points, facets, pairs))
    if not motions:
        return None
    sides, partners = match_facets(facets, motions)
    matched = partners != ABSENT
    images, periodic = np.column_stack([motion.images for motion in motions]), np.zeros(len(vertices), bool)
    carried = images[facets[matched], sides[matched, None]]
    orbits = components(len(vertices), facets[matched].ravel(), carried.ravel())
    periodic[facets[matched]] = True
    explained = periodic[pairs[:, 0]] & (orbits[pairs[:, 0]] == orbits[pairs[:, 1]])
    all_partners = np.arange(len(rows), dtype=np.int32)
    all_partners[near[matched]] = near[partners[matched]]
    heights = points[facets].sum(axis=1) @ SKEW[: input_mesh.space]
    labels = 2 * sides + ((sides == sides[partners]) & (heights > heights[partners]))
    known = (images != ABSENT) & (orbits[images] == orbits[:, None])
    return Periodicity(
        device.borrow(np.array([*(motion.rotation for motion in motions), np.eye(input_mesh.space)])),
        _spread_out(device, len(rows), near[matched], sides[matched]),
        _spread_out(device, len(rows), near[matched], labels[matched]),
        device.borrow(all_partners),
        _spread_out(device, count, vertices, np.where(known, vertices[images], ABSENT)),
        _spread_out(device, count, vertices[periodic], vertices[orbits[periodic]]),
        vertices[facets[(sides != ABSENT) & ~matched]],
        given[~explained],
    )
