"""The size of each patch's face, and its gap to the next surface."""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    atomic_max,
    atomic_min,
    dot,
    peek,
    pick,
    scale,
    sub,
    widen,
)
from planish.domain.input import InputMesh
from planish.geometry.patches import Patches, evaluate, facets_under
from planish.geometry.projection import Geometry, project
from planish.memory import Array
from planish.numerics.simplex import blend
from planish.numerics.vectors import distance, perpendicular, unit
from planish.topology.components import find_components
from planish.topology.crossings import first_hit
from planish.topology.elements import ABSENT
from planish.topology.facet_tree import FacetTree, facet_tree
from planish.topology.tree import DEEPEST, LEAF, box_of, leaf_at

WIDEST_GAP = 0.025  # of a face's size: a wider one lowers no default tolerance
NO_GAP = 1e-6  # of a face's size: where the search for the next surface starts
# Surfaces are in contact if the gap is below these shares of the face's size or of the patch's rise.
LEAST_GAP, TOUCHING = 1e-4, 0.1
GROUP = 2.0  # the size of a group of patches, over the widest gap that matters
LEVELS = 2.0**52  # of a coordinate, as atomic operations take whole numbers


@kernel
def _enclose(patch: int, nets: Table, faces: Table, origin: Table, extent: float, bounds: Row) -> None:
    (lows, highs), net = bounds, nets[patch]
    low, high = box_of((net[0], net[1], net[2]))
    low, high = scale(sub(low, origin[0]), LEVELS / extent), scale(sub(high, origin[0]), LEVELS / extent)
    for axis in range(len(low)):
        place, least, most = 3 * (faces[patch] >> 1) + axis, int(pick(low, axis)), int(pick(high, axis))
        # Looking first spares a face's patches from queueing at its box.
        if least < peek(lows, place):
            atomic_min(lows, place, least)
        if most > peek(highs, place):
            atomic_max(highs, place, most)


@kernel
def _measure_faces(patch: int, faces: Table, bounds: Row, space: int, extent: float, sizes: Table) -> None:
    (lows, highs), first, squares = bounds, 3 * (faces[patch] >> 1), 0.0
    for place in range(first, first + space):
        squares += float(highs[place] - lows[place]) ** 2
    sizes[patch] = math.sqrt(squares) * extent / LEVELS


@device_function
def _normal_of(net: Row) -> Row:
    return unit(perpendicular(sub(net[1], net[0]), sub(net[2], net[0])))


@device_function
def _gap_at(
    geometry: Geometry, search: FacetTree, patches: Table, own: int, reach: float, scouting: int
) -> float:
    """Along the normal of an element, to either side. `geometry.tolerances` holds the sizes of the faces.

    Most scouts find nothing, and one search through both sides tells them so.
    """
    patch = widen(patches[own])
    net, size, gap = geometry.control_points[patch], geometry.tolerances[patch], math.inf
    weights = (1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0) if len(net[0]) == 3 else (0.5, 0.5, 0.0)
    centre, place, normal = (
        blend((net[0], net[1], net[2]), weights),
        evaluate(net, weights)[0],
        _normal_of(net),
    )
    longest = max(distance(net[0], net[1]), distance(net[1], net[2]), distance(net[2], net[0]))
    length = reach + 2.0 * distance(place, centre)
    through = scale(normal, length + NO_GAP * size)
    if scouting and first_hit(search, sub(centre, through), add(centre, through), own)[0] == ABSENT:
        return gap
    for sign in (-1.0, 1.0):
        start = add_scaled(centre, normal, sign * NO_GAP * size)
        way = scale(normal, sign * length)
        element, share = first_hit(search, start, add(start, way), ABSENT)
        if element != ABSENT:
            other, hit = widen(patches[element]), add_scaled(start, way, share)
            width = distance(
                project(geometry, other, hit, place).point if geometry.ranks[other] else hit, place
            )
            # In a wedge or a cusp the gap opens along the patch, and only its far end can give way.
            opening = math.sqrt(max(1.0 - dot(normal, _normal_of(geometry.control_points[other])) ** 2, 0.0))
            if width > max(LEAST_GAP * size, TOUCHING * distance(place, centre)):
                gap = min(gap, max(width, opening * longest))
    return gap


@kernel
def _measure_gaps(
    place: int, geometry: Geometry, search: FacetTree, patches: Table, scouting: int, gaps: Table
) -> None:
    """Of small patches that lie together one scouts ahead, and the rest look only if it finds something."""
    tree, patch = search.tree, widen(patches[search.elements[place]])
    if not geometry.ranks[patch]:
        return
    reach, node, first = WIDEST_GAP * geometry.tolerances[patch], leaf_at(tree, place), place
    spread = 0.0
    for level in range(DEEPEST):
        if node < 1 or distance(tree.lows[node], tree.highs[node]) > GROUP * reach:
            break
        spread = distance(tree.lows[node], tree.highs[node])
        first, node = place // (LEAF << level) * (LEAF << level), node >> 1
    scout = widen(patches[search.elements[first]])
    alike = geometry.ranks[scout] != 0 and geometry.tolerances[scout] == geometry.tolerances[patch]
    if (first == place) if scouting else first != place and (gaps[scout] < math.inf or not alike):
        own = widen(search.elements[place])
        gaps[patch] = _gap_at(geometry, search, patches, own, reach + 0.5 * spread * scouting, scouting)


def faces_of(device: Device, patches: Patches) -> Array:
    """For each patch, twice the number of the first patch of its face or curve."""
    return find_components(device, patches.partners.reshape((-1,)), 0, len(patches.ranks))


def measured(input_mesh: InputMesh, patches: Patches) -> Patches:
    """With their sizes and gaps."""
    device, count, space = input_mesh.device, len(patches.ranks), input_mesh.space
    faces, sizes = faces_of(device, patches), device.empty(count, np.float64)
    bounds = tuple(device.full(3 * count, blank, np.int64) for blank in (2**62, -(2**62)))
    points = patches.nets.reshape((-1, space))
    low, high = reduce(device, points, "min"), reduce(device, points, "max")
    extent = float((high - low).max())
    device.run(_enclose, count, patches.nets, faces, device.borrow(low[None]), extent, bounds)
    device.run(_measure_faces, count, faces, bounds, space, extent, sizes)
    gaps, facets = device.full(count, math.inf, np.float64), facets_under(input_mesh, patches, space - 1)
    assert facets
    search = facet_tree(device, facets.mesh.points, facets.mesh.stars.elements)
    geometry = Geometry(0, patches.partners, patches.curved, patches.nets, sizes, 0.0, 0.0)
    for scouting in (1, 0):
        device.run(_measure_gaps, len(facets.patches), geometry, search, facets.patches, scouting, gaps)
    return patches._replace(sizes=sizes, gaps=gaps)
