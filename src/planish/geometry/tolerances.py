"""How far facets may be from each patch: a share of its face's size, and of the gap to the next surface."""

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
from planish.domain.options import Options
from planish.geometry.curvature import greatest_sag
from planish.geometry.patches import Binding, Patches, evaluate, facets_under
from planish.geometry.projection import Geometry, project
from planish.memory import Array
from planish.mesh.parts import find_parts
from planish.numerics.simplex import blend
from planish.numerics.vectors import distance, perpendicular, unit
from planish.topology.components import find_components
from planish.topology.crossings import first_hit
from planish.topology.elements import ABSENT
from planish.topology.facet_tree import FacetTree, facet_tree
from planish.topology.tree import DEEPEST, LEAF, box_of, leaf_at

MESH_SHARE = 0.005  # of the diagonal of the mesh's bounding box
FACE_SHARE = 0.01  # of that of a face's, or in the plane of a curve's
KEPT_SHARE, OVER_OWN_SAG = 0.2, 3.0  # where sizes are kept: of the usual tolerance, and of a patch's own sag
AS_RESOLVED = 2.5  # of its own sag: a face's size asks for no finer facets than the patches are
GAP_SHARE = 0.4  # so that two surfaces that both give way still do not meet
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
def _gap_at(geometry: Geometry, search: FacetTree, patches: Table, patch: int, reach: float) -> float:
    """Along the normal, to either side. `geometry.tolerances` holds the sizes of the faces."""
    net, size, gap = geometry.control_points[patch], geometry.tolerances[patch], math.inf
    weights = (1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0) if len(net[0]) == 3 else (0.5, 0.5, 0.0)
    centre, place, normal = (
        blend((net[0], net[1], net[2]), weights),
        evaluate(net, weights)[0],
        _normal_of(net),
    )
    longest = max(distance(net[0], net[1]), distance(net[1], net[2]), distance(net[2], net[0]))
    for sign in (-1.0, 1.0):
        start = add_scaled(centre, normal, sign * NO_GAP * size)
        way = scale(normal, sign * (reach + 2.0 * distance(place, centre)))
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
    reach, node, first = FACE_SHARE / GAP_SHARE * geometry.tolerances[patch], leaf_at(tree, place), place
    spread = 0.0
    for level in range(DEEPEST):
        if node < 1 or distance(tree.lows[node], tree.highs[node]) > GROUP * reach:
            break
        spread = distance(tree.lows[node], tree.highs[node])
        first, node = place // (LEAF << level) * (LEAF << level), node >> 1
    scout = widen(patches[search.elements[first]])
    alike = geometry.ranks[scout] != 0 and geometry.tolerances[scout] == geometry.tolerances[patch]
    if (first == place) if scouting else first != place and (gaps[scout] < math.inf or not alike):
        gaps[patch] = _gap_at(geometry, search, patches, patch, reach + 0.5 * spread * scouting)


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


@kernel
def _combine(
    patch: int, patches: Patches, most: float, share: float, least: float, tolerances: Table
) -> None:
    """`tolerances` is infinite but where given by tag. A fine patch's falls as far as the share `least`."""
    own, net = tolerances[patch], patches.nets[patch]
    if own == math.inf:
        sag, local = greatest_sag(net), share * patches.sizes[patch]
        own = min(most, max(local, AS_RESOLVED * sag)) if patches.ranks[patch] == len(net[0]) - 1 else most
        own = min(own, max(least * own, OVER_OWN_SAG * sag))
    tolerances[patch] = max(min(own, GAP_SHARE * patches.gaps[patch]), 1e-300)


def _lengths_by_tag(mesh: InputMesh, options: Options) -> np.ndarray:
    """For each element. A material's is that of its boundary, and a ridge's that of the facets along it."""
    rows = mesh.device.fetch(mesh.elements[: mesh.element_count])
    lengths, corners = np.full(len(rows), math.inf), (rows != ABSENT).sum(axis=1)
    for tag, length in options.deviations_by_tag.items():
        for kind, numbers in find_parts(mesh.mesh, options.materials, tag, "max_deviation"):
            if kind == "vertices":
                chosen = np.flatnonzero(np.isin(rows, [*numbers, ABSENT]).all(axis=1))
            else:
                chosen = mesh.first_of(kind) + numbers
            lengths[chosen] = np.minimum(lengths[chosen], length)
    at_vertices = np.full(mesh.vertex_count + 1, math.inf)
    for count in range(rows.shape[1] - 1, 1, -1):
        np.minimum.at(at_vertices, rows[corners == count + 1], lengths[corners == count + 1, None])
        inherited = at_vertices[rows[corners == count, :count]].max(axis=1)
        lengths[corners == count] = np.minimum(lengths[corners == count], inherited)
    return np.where(corners <= mesh.space, lengths, math.inf)


def _by_tag(binding: Binding, places: Array, first: int, options: Options) -> np.ndarray:
    """A face or curve takes the least length that any of its elements has."""
    device, lengths = binding.input.device, _lengths_by_tag(binding.input, options)
    assert binding.patches
    faces, named = device.fetch(faces_of(device, binding.patches)) // 2, np.isfinite(lengths)
    of_faces = np.full(len(faces), math.inf)
    np.minimum.at(of_faces, faces[device.fetch(places)[named] - first], lengths[named])
    return of_faces[faces]


def find_tolerances(binding: Binding, places: Array, first: int, options: Options) -> Array:
    """An element is on the patch `places - first`."""
    mesh, device, patches = binding.input, binding.input.device, binding.patches
    assert patches
    diagonal, general = math.dist(*mesh.box), options.general_deviation
    given = [length for length in (options.tolerance and options.tolerance * diagonal, general) if length]
    most, share = (min(given), 1e300) if given else (MESH_SHARE * diagonal, FACE_SHARE)
    if options.deviations_by_tag:
        tolerances = device.clone(device.borrow(_by_tag(binding, places, first, options)))
    else:
        tolerances = device.full(len(patches.ranks), math.inf, np.float64)
    device.run(
        _combine,
        len(tolerances),
        patches,
        float(most),
        share,
        KEPT_SHARE if options.keeps_sizes and not given else 1.0,
        tolerances,
    )
    return tolerances
