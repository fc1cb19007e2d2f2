"""Red refinement: halve every edge at once, so that a triangle leaves four and a tetrahedron eight.

The children at the corners have their parent's shape, and those in the middle form a regular pattern. A sound
mesh of twice the sizes thus becomes a better one than splits, swaps and moves would reach, for far less work.
"""

from typing import Any

import numpy as np

from planish.adaptation.cavity.apply import add_vertex
from planish.adaptation.cavity.elements import NEW_VERTEX, SHAPES, in_cavity
from planish.adaptation.operators.split import middle
from planish.adaptation.state import Adaptation
from planish.adaptation.tuning import GROWTH
from planish.adaptation.work_lists import TO_SMOOTH, TO_SPLIT
from planish.compute import DEBUG, Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import Row, add, scale, set_entry, sub, widen
from planish.domain.attributes import AVERAGED, ELEMENTS, INHERITED, VERTICES, inherit
from planish.domain.invariants import check_invariants
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import Tables, cell_metric
from planish.metric.field import refresh
from planish.numerics.tensors import squared_length
from planish.topology.edges import Edges, edge_between, find_edges
from planish.topology.elements import ABSENT, padded, present
from planish.topology.orbits import Periodic, image_of, is_periodic, orbit_of
from planish.topology.stars import smallest_star


@device_function
def _link_images(periodic: Periodic, mesh: Tables, edges: Edges, first: int, edge: int) -> None:
    """On a periodic facet the new vertex takes the very middle, as those of the edge's images do."""
    if periodic is not None:
        (vertex, other), new = widen(edges.ends[edge]), first + edge
        both = is_periodic(periodic, vertex) and is_periodic(periodic, other)
        for place in smallest_star(mesh.stars, (vertex, other)) if both else range(0):
            element, _ = in_cavity(mesh.stars, place, vertex, other)
            if element != ABSENT and periodic.sides[element] != ABSENT:
                side = widen(periodic.sides[element])
                a, b = image_of(periodic, vertex, side), image_of(periodic, other, side)
                periodic.images[new * periodic.motions + side] = first + edge_between(edges, a, b)
                periodic.leaders[new] = new
        if is_periodic(periodic, new):
            mesh.points[new] = scale(add(mesh.points[vertex], mesh.points[other]), 0.5)
            orbit = orbit_of(periodic, mesh.stars, vertex, other, widen(NEW_VERTEX))
            for image in range(1, orbit.size):
                a, b, _ = orbit.ends[image]
                periodic.leaders[new] = min(periodic.leaders[new], first + edge_between(edges, a, b))


@kernel
def _halve(edge: int, edges: Edges, first: int, mesh: Tables, inherited: Any, averaged: Any) -> None:
    vertex, other = widen(edges.ends[edge])
    add_vertex(mesh, first + edge, (vertex, other), middle(mesh, vertex, other), inherited, averaged)
    _link_images(mesh.periodic, mesh, edges, first, edge)


@kernel
def _count_children(element: int, elements: Table, counts: Table) -> None:
    row = elements[element]
    counts[element] = 0 if row[0] == ABSENT else 1 << (present(row) - 1)


@device_function
def _between(edges: Edges, first: int, a: int, b: int) -> int:
    """The new vertex of an edge; or `a`, where both ends are that."""
    if a == b or min(a, b) == ABSENT:
        return min(a, b)
    return first + edge_between(edges, a, b)


@device_function
def _corner_child(edges: Edges, first: int, row: Row, vertex: int) -> Row:
    a, b = _between(edges, first, vertex, row[0]), _between(edges, first, vertex, row[1])
    if len(row) == 3:
        return a, b, _between(edges, first, vertex, row[2])
    return a, b, _between(edges, first, vertex, row[2]), _between(edges, first, vertex, row[3])


@device_function
def _middle_triangle(at_first: Row, at_second: Row) -> Row:
    """Given the children at two corners."""
    if len(at_first) == 3:
        return at_second[2], at_first[2], at_first[1]
    return padded(at_first, at_second[2], at_first[2], at_first[1])


@device_function
def _fill_octahedron(row: Row, mesh: Tables, child: int) -> None:
    """With four tetrahedra round its shortest diagonal, after the children at the corners."""
    if len(row) == 4:
        elements, metric = mesh.stars.elements, cell_metric(mesh.metric, row)
        (_, ab, ac, ad), (_, _, bc, bd), cd = elements[child], elements[child + 1], elements[child + 2][3]
        best, shortest = (ab, cd, ac, ad, bd, bc), np.inf
        for way in (best, (ac, bd, ad, ab, bc, cd), (ad, bc, ab, ac, cd, bd)):
            square = squared_length(metric, sub(mesh.points[way[0]], mesh.points[way[1]]))
            if square < shortest:
                best, shortest = way, square
        top, bottom, p, q, r, s = best
        elements[child + 4], elements[child + 5] = (top, bottom, p, q), (top, bottom, q, r)
        elements[child + 6], elements[child + 7] = (top, bottom, r, s), (top, bottom, s, p)


@kernel
def _divide(
    element: int, offsets: Table, edges: Edges, firsts: Row, mesh: Tables, inherited: Any, shapes: Table
) -> None:
    """`firsts` are the first new vertex and the first new element."""
    elements, (first, base) = mesh.stars.elements, firsts
    row, child = widen(elements[element]), base + offsets[element]
    if row[0] == ABSENT:
        return
    for corner in range(present(row)):
        elements[child + corner] = _corner_child(edges, first, row, row[corner])
    if present(row) == 3:
        elements[child + 3] = _middle_triangle(widen(elements[child]), widen(elements[child + 1]))
    elif present(row) == 4:
        _fill_octahedron(row, mesh, child)
    for each in range(child, base + offsets[element + 1]):
        inherit(inherited, each, element)
    set_entry(elements, element, 0, ABSENT)
    shapes[element] = NOT_A_CELL


def subdivide(run: Adaptation) -> Edges:
    """Of a mesh that holds no elements. New vertices are left to `snap_pending`; returns their edges."""
    work, device = run.work, run.work.device
    edges, counts = find_edges(work.topology), device.empty(work.element_count, np.int64)
    device.run(_count_children, len(counts), work.elements, counts)
    offsets, children = exclusive_scan(device, counts)
    firsts = first_vertex, first_element = work.vertex_count, work.element_count
    work.reserve(added := len(edges.ends), children, GROWTH)
    columns = work.columns(VERTICES, INHERITED), work.columns(VERTICES, AVERAGED)
    device.run(_halve, added, edges, first_vertex, work.tables, *columns)
    work.topology.vertex_count += added
    inherited = work.columns(ELEMENTS, INHERITED)
    device.run(_divide, first_element, offsets, edges, firsts, work.tables, inherited, work[SHAPES])
    work.topology.enter(children)
    run.problem.geometry.take_up(work, work.vertex_count, first_element, work[TO_SMOOTH])
    refresh(work, run.metric, device.full(added, 1, np.uint8), first_vertex)
    run.counts[TO_SPLIT] += added
    run.compact_elements = children
    if DEBUG:
        check_invariants(work, "subdivision")
    return edges
