"""What a job has done to the shape: how far the boundary has moved, and how each material's size has changed.

Both repeat to the bit on any number of threads. Cells and facets are taken as straight, unless
mid-side nodes are given.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce, select
from planish.compute.distinct import distinct
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    atomic_add,
    atomic_max,
    dot,
    peek,
    pick,
    scale,
    sub,
    take,
    widen,
)
from planish.compute.rows import arange, as_type
from planish.compute.scan import block_range
from planish.domain.checks import integers
from planish.domain.input import InputMesh, Triangulation
from planish.domain.working import PARENTS, WorkingMesh
from planish.memory import Array
from planish.mesh.parts import material_tags
from planish.numerics.quadratic import Nodes, cell_net, curved_size
from planish.numerics.simplex import size, spokes_of
from planish.numerics.vectors import cross
from planish.topology.elements import ABSENT, is_cell, present, shuffled
from planish.topology.facet_tree import FacetTree, as_triangle, facet_tree, nearest_facet, rounding_in
from planish.topology.tree import place_near

STEP = 2.0**-48  # of the mesh's extent: the unit in which distances are compared
MOST_STEPS = 2.0**62
CORNERS, ALL_SAMPLES = 3, 7  # of a facet; then come its edges and its centre
BLOCK = 256  # the fewest cells whose sizes one work item adds up
WIDEST_SPAN = 256  # of tags that are summed as they are, without being numbered first
NO_CHANGE = 1e-12  # a share of a size that the rounding of its sum explains


class _Side(NamedTuple):
    """The input or the working mesh, as one side of a comparison."""

    points: Table
    elements: Table
    moved: Table  # for each element, whether it may be off the other side's boundary
    relatives: Table  # for each element, its parent or one of its descendants; or ABSENT


@device_function
def _height_within(a: Row, b: Row, way: Row, length: float) -> bool:
    """Whether `way` ends within a length of the plane of a and b, or of their line if they are equal."""
    if len(a) == 2:
        return (a[0] * way[1] - a[1] * way[0]) ** 2 < length * length * dot(a, a)
    if a == b:
        return dot(cross(a, way), cross(a, way)) < length * length * dot(a, a)
    return dot(cross(a, b), way) ** 2 < length * length * dot(cross(a, b), cross(a, b))


@kernel
def _mark_moved(element: int, new: _Side, old: _Side, rounding: float) -> None:
    """An element that lies in its parent's plane or line has not moved: if it reaches beyond their common
    face, then so does a neighbour across the face's border, and that one has."""
    row = new.elements[element]
    new.moved[element] = 0
    if row[0] != ABSENT and present(row) <= len(new.points[0]):
        parent = widen(new.relatives[element])
        atomic_max(old.relatives, parent, element)
        origin, b, c = take(old.points, as_triangle(old.elements[parent]))
        for corner in take(new.points, as_triangle(row)):
            same = (corner == origin) | (corner == b) | (corner == c)
            if not (same or _height_within(sub(b, origin), sub(c, origin), sub(corner, origin), rounding)):
                new.moved[element] = old.moved[parent] = 1


@kernel
def _mark_childless(i: int, first: int, relatives: Table, moved: Table) -> None:
    if relatives[first + i] == ABSENT:
        moved[first + i] = 1


class _Samples(NamedTuple):
    """What lets neighbours take each vertex and each edge only once."""

    rows: Table  # of the elements that have moved; see `as_triangle`
    starts: Table  # for each, a place in the other side's tree to search from, or ABSENT
    owners: Table  # for each vertex, the last of them that has it
    balances: Table  # for each vertex, zero if their triangles run along each of its edges both ways


@kernel
def _find_places(place: int, elements: Table, places: Table) -> None:
    places[elements[place]] = place


@kernel
def _share_out(i: int, chosen: Table, elements: Table, relatives: Table, places: Table, to: _Samples) -> None:
    to.rows[i] = row = as_triangle(elements[chosen[i]])
    relative = relatives[chosen[i]]
    to.starts[i] = places[relative] if relative != ABSENT else ABSENT
    for k in range(3):
        vertex, following, last = pick(row, k), pick(row, (k + 1) % 3), pick(row, (k + 2) % 3)
        atomic_max(to.owners, vertex, i)
        if row[1] != row[2]:
            atomic_add(to.balances, vertex, shuffled(following + 1) - shuffled(last + 1))


@kernel
def _measure(
    i: int, points: Table, samples: _Samples, other: FacetTree, taken: int, step: float, most: Table
) -> None:
    """Raise `most`. A search that is not cut short by it is the same whatever other items have found."""
    row = samples.rows[i]
    corners, triangle = take(points, row), row[1] != row[2]
    centre = add_scaled(corners[0], add(sub(corners[1], corners[0]), sub(corners[2], corners[0])), 1 / 3)
    start = widen(samples.starts[i])
    for sample in range(taken):
        k, following = sample % 3, (sample + 1) % 3
        vertex, point = pick(row, k), pick(corners, k)
        if sample < 3:
            wanted = samples.owners[vertex] == i and (triangle or k < 2)
        elif sample < 6:
            point = scale(add(point, pick(corners, following)), 0.5)
            wanted = (vertex < pick(row, following) or samples.balances[vertex] != 0) if triangle else k == 0
        else:
            point, wanted = centre, triangle
        if wanted:
            start = place_near(other.tree, centre) if start == ABSENT else start
            enough = (peek(most, 0) * step) ** 2
            square = nearest_facet(other, point, start, enough)[0]
            if square > enough:
                atomic_max(most, 0, int(min(math.sqrt(square) / step, MOST_STEPS)))


def _raise_to_furthest(
    device: Device, side: _Side, other: _Side, taken: int, step: float, most: Array
) -> None:
    if not (count := len(chosen := select(device, side.moved))):
        return
    facets = facet_tree(device, other.points, other.elements, with_ridges=True)
    if not facets.tree.length:
        return
    places = device.full(len(other.elements), ABSENT, np.int32)
    device.run(_find_places, facets.tree.length, facets.elements, places)
    at_vertices = device.zeros(len(side.points), np.int32), device.zeros(len(side.points), np.int64)
    samples = _Samples(device.empty((count, 3), np.int32), device.empty(count, np.int32), *at_vertices)
    device.run(_share_out, count, chosen, side.elements, side.relatives, places, samples)
    device.run(_measure, count, side.points, samples, facets, taken, step, most)


def _parents(work: WorkingMesh) -> Array:
    return work[PARENTS] if PARENTS in work.attributes else arange(work.device, work.element_count)


def _side(mesh: Triangulation, moved: Array, relatives: Array) -> _Side:
    return _Side(mesh.points[: mesh.vertex_count], mesh.elements[: mesh.element_count], moved, relatives)


def deviation(input_mesh: InputMesh, work: WorkingMesh) -> float:
    """The greatest distance from either mesh's boundary to the other's; 0 if rounding explains it.

    It is sampled at the vertices of both, and at the middles of the new edges and facets. `input_mesh` is the
    one that `work` was made from, with its ridges.
    """
    device, count, rounding = work.device, input_mesh.element_count, rounding_in(input_mesh.box)
    old = _side(input_mesh, device.zeros(count, np.uint8), device.full(count, ABSENT, np.int32))
    new = _side(work, device.empty(work.element_count, np.uint8), _parents(work))
    device.run(_mark_moved, work.element_count, new, old, rounding)
    first = 0 if input_mesh.is_surface else input_mesh.cell_count
    device.run(_mark_childless, count - first, first, old.relatives, old.moved)
    step = STEP * float(np.ptp(input_mesh.box, axis=0).max())
    most = device.full(1, least := math.ceil(rounding / step), np.int64)
    _raise_to_furthest(device, new, old, ALL_SAMPLES, step, most)
    _raise_to_furthest(device, old, new, CORNERS, step, most)
    steps = int(device.fetch(most)[0])
    return steps * step if steps > least else 0.0


class _Slots(NamedTuple):
    """Which of `width` sums a cell counts in: `numbers[parent] - first`, if there is more than one."""

    parents: Table
    numbers: Table
    first: int
    width: int


@device_function
def _cell_size(nodes: Nodes, points: Table, row: Row, cell: int) -> float:
    """The signed area or volume. `nodes` is None for first order."""
    if nodes is None:
        return size(spokes_of(take(points, row)))
    return curved_size(cell_net(points, nodes, cell))


@kernel
def _measure_size(cell: int, points: Table, cells: Table, nodes: Nodes, sizes: Table) -> None:
    sizes[cell] = _cell_size(nodes, points, cells[cell], cell)


def cell_sizes(device: Device, points: Array, cells: Array, nodes: Nodes | None = None) -> Array:
    """Signed areas or volumes."""
    sizes = device.empty(len(cells), np.float64)
    device.run(_measure_size, len(cells), points, cells, nodes, sizes)
    return sizes


@kernel
def _add_sizes(
    block: int,
    length: int,
    count: int,
    points: Table,
    elements: Table,
    nodes: Nodes,
    slots: _Slots,
    sums: Table,
) -> None:
    for element in block_range(block, length, count):
        row = elements[element]
        if is_cell(row):
            slot = slots.numbers[slots.parents[element]] - slots.first if slots.width > 1 else 0
            sums[block * slots.width + slot] += _cell_size(nodes, points, row, element)


def _sizes(mesh: Triangulation, count: int, slots: _Slots, curved: tuple[Array, Nodes] | None) -> np.ndarray:
    device, length, (points, nodes) = mesh.device, max(BLOCK, slots.width), curved or (mesh.points, None)
    sums = device.zeros((-(-count // length), slots.width), np.float64)
    device.run(_add_sizes, len(sums), length, count, points, mesh.elements, nodes, slots, sums.reshape((-1,)))
    return reduce(device, sums, "sum")


def _numbered_tags(input_mesh: InputMesh, materials: str | None) -> tuple[list[int | None], Array, int]:
    """A list of tags; for each cell, a number; and the number that stands for the list's first tag."""
    device, given = input_mesh.device, material_tags(input_mesh.mesh, materials)
    if given is None:
        return [None], device.empty(0, np.int64), 0
    tags = as_type(device, integers(device, given, "tags").reshape((input_mesh.cell_count,)), np.int64)
    low, high = int(reduce(device, tags, "min")), int(reduce(device, tags, "max"))
    if input_mesh.materials is None and low < high:  # these number the cells, and divide nothing
        return [None], tags, 0
    if high - low < WIDEST_SPAN:
        return list(range(low, high + 1)), tags, low
    names, numbers = distinct(device, tags)
    return names.tolist(), as_type(device, numbers, np.int64), 0


def size_change(
    input_mesh: InputMesh,
    work: WorkingMesh,
    materials: str | None = None,
    curved: tuple[Array, Nodes] | None = None,
) -> dict[int | None, float]:
    """The signed share by which each material's area or volume has changed, by its tag.

    The tags are those of the cell field `materials` if it is given. Without tags, the one key is None.
    `curved` has the points and the mid-side nodes that make `work` a mesh of second order.
    """
    names, numbers, first = _numbered_tags(input_mesh, materials)
    own, parents = arange(work.device, input_mesh.cell_count), _parents(work)
    given = curved and (input_mesh.points, input_mesh.mid_nodes.nodes)
    before = _sizes(input_mesh, input_mesh.cell_count, _Slots(own, numbers, first, len(names)), given)
    after = _sizes(work, work.element_count, _Slots(parents, numbers, first, len(names)), curved)
    sizes = zip(names, before.tolist(), after.tolist(), strict=True)
    shares = {name: (new - old) / abs(old) for name, old, new in sizes if old}
    return {name: share if abs(share) > NO_CHANGE else 0.0 for name, share in shares.items()}
