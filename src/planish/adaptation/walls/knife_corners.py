"""Give the two facets at a trailing edge in 2D one length.

A solver that keeps its unknowns at vertices takes the wall's normal there from the sum of those facets'. On a
thin wedge that sum turns far with the least difference in their lengths, and the flow leaves as from a flap.
"""

from planish.adaptation.state import Adaptation
from planish.adaptation.walls.stepping import take_steps
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import scale, sub, widen
from planish.domain.working import FIXED, ON_CURVE, Tables
from planish.metric.multiscale.knife_edges import is_knife
from planish.numerics.vectors import distance
from planish.topology.elements import facet_ends, present
from planish.topology.location import Background
from planish.topology.stars import others_at, star

NEAR_ENOUGH = 1e-3  # of a length
SWEEPS = 4  # in which the longer facet and the shorter take turns


@device_function
def _other_length(mesh: Tables, corner: int, vertex: int) -> float:
    """Of the facet at a corner that does not end at this vertex."""
    for place in star(mesh.stars, corner):
        rest = others_at(mesh.stars, place)
        if present(rest) == ON_CURVE and facet_ends(rest)[0] != vertex:
            return distance(mesh.points[facet_ends(rest)[0]], mesh.points[corner])
    return distance(mesh.points[vertex], mesh.points[corner])


@kernel
def _plan(vertex: int, mesh: Tables, sign: float, ways: Table, listed: Table) -> None:
    """For the facets that are to grow, or with a negative `sign` to shrink."""
    listed[vertex] = 0
    for place in star(mesh.stars, vertex) if mesh.classification[vertex] == ON_CURVE else range(0):
        rest = others_at(mesh.stars, place)
        corner = widen(facet_ends(rest)[0])
        at_corner = present(rest) == ON_CURVE and mesh.classification[corner] == FIXED
        if at_corner and is_knife(Background(mesh.points, mesh.stars), corner, corner):
            here, tip = mesh.points[vertex], mesh.points[corner]
            gain = _other_length(mesh, corner, vertex) / distance(here, tip) - 1.0
            listed[vertex], ways[vertex] = sign * gain > NEAR_ENOUGH, scale(sub(here, tip), gain)


def even_knife_corners(run: Adaptation) -> None:
    for sweep in range(SWEEPS if run.work.metric is not None and run.work.space == 2 else 0):
        if not take_steps(run, _plan, 1.0 if sweep % 2 else -1.0):
            return
