"""What a job has done to the shape of a second-order mesh. See `domain.changes`."""

import numpy as np

from planish.adaptation.curving.placing import Curved, boundary_edges
from planish.compute import Table, kernel, reduce
from planish.compute.primitives import add_scaled, scale, widen
from planish.compute.rows import gather
from planish.domain.changes import deviation, size_change
from planish.domain.working import PARENTS, WorkingMesh
from planish.fields.quadratic import nearest_points
from planish.fields.source import IN_CELLS, ON_BOUNDARY, Places, Source, new_places
from planish.geometry.projection import Geometry, patch_of
from planish.numerics.vectors import distance
from planish.problem import Changes, Problem
from planish.topology.elements import is_cell
from planish.topology.facet_tree import rounding_in


@kernel
def _sample(i: int, edges: Table, curved: Curved, parents: Table, places: Places) -> None:
    """Two points of each edge: its node, and one halfway from there to an end."""
    edge = widen(edges[i >> 1])
    (a, b), node, support = curved.edges.ends[edge], curved.points[curved.first + edge], curved.supports[edge]
    between = add_scaled(add_scaled(scale(node, 0.75), curved.points[a], 0.375), curved.points[b], -0.125)
    places.points[i] = between if i & 1 else node
    places.ancestor[i] = places.elements[i] = parents[support]
    places.states[i] = IN_CELLS if is_cell(curved.nodes.cells[support]) else ON_BOUNDARY


@kernel
def _measure(
    i: int, supports: Table, geometry: Geometry, points: Table, feet: Table, distances: Table
) -> None:
    """A flat face has stayed in its plane."""
    flat = not geometry.ranks[patch_of(geometry, widen(supports[i >> 1]))]
    distances[i] = 0.0 if flat else distance(points[i], feet[i])


def _deviation(problem: Problem, work: WorkingMesh, curved: Curved) -> float:
    """From the new boundary's edges to the input's curved facets."""
    device, given, edges = work.device, problem.input, boundary_edges(work, curved)
    source = Source(device, given.background, given.materials)
    places = new_places(device, device.empty((2 * len(edges), work.space), np.float64), source.corners)
    device.run(_sample, 2 * len(edges), edges, curved, work[PARENTS], places)
    source.search(places)
    feet, distances = (
        nearest_points(source, given.mid_nodes.nodes, places),
        device.empty(2 * len(edges), np.float64),
    )
    supports = gather(device, curved.supports, edges)
    device.run(_measure, len(distances), supports, problem.geometry.on(work), places.points, feet, distances)
    most = float(reduce(device, distances, "max"))
    return most if most > rounding_in(given.box) else 0.0


def curved_changes(problem: Problem, work: WorkingMesh, curved: Curved) -> Changes:
    given, materials = problem.input, problem.geometry.options.materials
    moved = _deviation(problem, work, curved) if problem.geometry.patches else deviation(given, work)
    return Changes(moved, size_change(given, work, materials, (curved.points, curved.nodes)))
