"""The model that a curved second-order mesh states.

Each edge is the circular arc through its three nodes. So nothing is guessed from the bends between facets:
two patches meet in a crease if their own tangents differ there.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, dot, entry, filled, scale, set_entry, sub, widen
from planish.compute.rows import arange
from planish.domain.entities import find_entities
from planish.domain.input import InputMesh
from planish.domain.mid_nodes import node_between, off_chord, rounding_of
from planish.domain.options import DEFAULT_ANGLE, Options
from planish.domain.periodicity import Periodicity
from planish.geometry.fitting import pin_tips
from planish.geometry.patches import CENTRE, NET_POINTS, Binding, Patches, evaluate
from planish.geometry.projection import Geometry
from planish.geometry.recovery.adjacency import BENT, LEVEL, FacetAdjacency
from planish.geometry.recovery.control_points import arc_controls, set_side
from planish.geometry.recovery.creases import SURE, cut_marked
from planish.geometry.recovery.features import ANY_BEND, ENTITY_ANGLE, chord_of, divide_boundary
from planish.geometry.recovery.flats import flood
from planish.geometry.recovery.surface import as_ranks
from planish.memory import Array
from planish.numerics.quadratic import Nodes
from planish.numerics.simplex import blend, corner_weights
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.elements import ABSENT, corner_at, facet_ends, member_of, others, rank_of, wing_of
from planish.topology.location import Background

# The patches of one smooth face meet in a kink of up to this angle, and this share of their own turns.
LEAST_KINK, KINK_PER_TURN = math.radians(2), 0.125
CLEARLY_CURVED = 10.0  # a rise, over what rounding explains


class Shapes(NamedTuple):
    """One row for each patch."""

    nets: Table
    ranks: Table
    rises: Table  # how far its nodes are from its plane or line, over what rounding explains
    turns: Table  # the greatest angle that one of its edges turns by, out of that plane or line


@kernel
def _shape(i: int, mesh: Background, nodes: Nodes, first: int, shapes: Shapes, control_points: Table) -> None:
    elements, points, element = mesh.stars.elements, mesh.points, first + i
    row, centre, rise, turn = widen(elements[element]), filled(points[0], 0.0), 0.0, 0.0
    shapes.ranks[i] = rank = rank_of(row)
    normal = unit(perpendicular(sub(points[row[1]], points[row[0]]), sub(points[row[rank]], points[row[0]])))
    for corner in range(3):
        a, b = (
            entry(elements, element, min(corner, rank)),
            entry(elements, element, min((corner + 1) % 3, rank)),
        )
        start, stop, node = points[a], points[b], node_between(mesh.stars, nodes, a, b)
        middle = scale(add(start, stop), 0.5)
        # A node that would make more than half a circle is misplaced, and is no evidence.
        if node != ABSENT and dot(sub(points[node], start), sub(stop, points[node])) > 0.0:
            middle = points[node]
            offset = off_chord(start, middle, stop)
            height = abs(dot(offset, normal)) if rank == 2 else norm(offset)
            rise = max(rise, height / rounding_of(start, stop))
            turn = max(turn, 8.0 * height / distance(start, stop))
        near, far = arc_controls(start, middle, stop)
        centre = set_side(control_points, NET_POINTS * i, corner, (start, near, far), centre)
    control_points[NET_POINTS * i + CENTRE] = centre
    shapes.rises[i], shapes.turns[i] = rise, turn


@device_function
def _inward(net: Row, row: Row, a: int, b: int) -> Row:
    """The unit tangent that leaves the middle of a patch's side ab at right angles."""
    like = 0.0, 0.0, 0.0
    start, stop = corner_weights(like, corner_at(row, a)), corner_weights(like, corner_at(row, b))
    middle, wing = scale(add(start, stop), 0.5), corner_weights(like, corner_at(row, wing_of(row, a, b)))
    _, first, second = evaluate(net, middle)
    ways = filled(first, 0.0), first, second
    way, along = blend(ways, sub(wing, middle)), unit(blend(ways, sub(stop, start)))
    return unit(add_scaled(way, along, -dot(way, along)))


@kernel
def _find_creases(
    i: int, elements: Table, adjacency: FacetAdjacency, rank: int, shapes: Shapes, known: Row, cuts: Table
) -> None:
    """`known` has the elements' CAD entities, and the chord of the feature angle outside and within one."""
    (entities, limits), row = known, widen(elements[adjacency.first + i])
    for corner in range(rank + 1 if rank_of(row) == rank else 0):
        partner = entry(adjacency.partners, i, corner)
        if partner > i:
            a, b = facet_ends(others(elements, member_of(adjacency.first + i, corner)))
            other = widen(elements[adjacency.first + partner])
            kink = norm(add(_inward(shapes.nets[i], row, a, b), _inward(shapes.nets[partner], other, a, b)))
            low, high = (
                min(shapes.rises[i], shapes.rises[partner]),
                max(shapes.rises[i], shapes.rises[partner]),
            )
            kind = entry(adjacency.kinds, i, corner)
            if high <= 1.0 and kind == LEVEL:
                cut = False
            elif entities[i] != 0 and entities[partner] != 0:
                cut = kink > limits[1]
            elif low <= 1.0 and (high > CLEARLY_CURVED or (high <= 1.0 and kind == BENT)):
                cut = True  # a flat face ends here
            else:
                cut = kink > min(
                    limits[0], LEAST_KINK + KINK_PER_TURN * (shapes.turns[i] + shapes.turns[partner])
                )
            if cut:
                set_entry(cuts, i, corner, SURE)
                set_entry(cuts, partner, corner_at(other, wing_of(other, a, b)), SURE)


@kernel
def _mark_curved(i: int, adjacency: FacetAdjacency, rises: Table, curved: Table) -> None:
    a, b, c = adjacency.kinds[i]
    curved[i] = rises[i] > 1.0 or max(a, b, c) > LEVEL


def _shapes(mesh: InputMesh, nodes: Nodes, first: int) -> Shapes:
    device, count = mesh.device, mesh.element_count - first
    nets, ranks = device.empty((count, NET_POINTS, mesh.space), np.float64), device.empty(count, np.uint8)
    shapes = Shapes(nets, ranks, device.empty(count, np.float64), device.empty(count, np.float64))
    device.run(_shape, count, mesh.background, nodes, first, shapes, nets.reshape((-1, mesh.space)))
    return shapes


def recover_from_nodes(
    input_mesh: InputMesh, options: Options, periodicity: Periodicity | None, wanted: bool
) -> Binding:
    """As `recover`, for a mesh that `is_curved`."""
    device, nodes, angle, found = input_mesh.device, input_mesh.mid_nodes.nodes, options.feature_angle, []
    limits = tuple(map(chord_of, (DEFAULT_ANGLE, ENTITY_ANGLE) if angle is None else (angle, angle)))

    def cut(mesh: InputMesh, rank: int, adjacency: FacetAdjacency, entities: Array, _: bool) -> None:
        found.append(shapes := _shapes(mesh, nodes, adjacency.first))
        cuts = device.zeros((len(entities), 3), np.uint8)
        device.run(_find_creases, len(cuts), mesh.elements, adjacency, rank, shapes, (entities, limits), cuts)
        device.run(cut_marked, len(cuts), adjacency, cuts)

    entities = find_entities(input_mesh)
    mesh, classification, adjacency = divide_boundary(input_mesh, periodicity, ANY_BEND, cut, entities)
    if options.boundary == "fixed" and not (wanted or mesh.is_surface):
        return Binding(mesh, classification, None, evident=True)
    nets, ranks, rises, _ = found[-1]
    curved = device.empty(len(ranks), np.uint8)
    device.run(_mark_curved, len(curved), adjacency, rises, curved)
    flood(device, adjacency, BENT, curved)
    device.run(as_ranks, len(curved), mesh.elements, adjacency.first, ranks, curved)
    if mesh.space == 3:
        patches = Geometry(adjacency.first, adjacency.partners, ranks, nets, rises, 0.0, 0.0)
        own = patches._replace(parents=arange(device, mesh.element_count))
        device.run(pin_tips, mesh.vertex_count, mesh.background, own, classification)
    return Binding(mesh, classification, Patches(nets, ranks, curved, adjacency.partners))
