"""Carry out the operations that have won."""

import math
from typing import Any

from planish.adaptation.cavity.elements import COLOURS, ORIGINS, REMOVED, SHAPES, Candidates, in_cavity
from planish.adaptation.cavity.selection import WINNER_SHIFT, child_count
from planish.adaptation.tuning import GROWTH
from planish.compute import Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import Row, add, scale, set_entry, substitute, widen
from planish.domain.attributes import AVERAGED, ELEMENTS, INHERITED, VERTICES, average_ends, inherit
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import FIXED, Tables, WorkingMesh
from planish.memory import Array
from planish.numerics.tensors import as_metric
from planish.topology.colouring import UNCOLOURED
from planish.topology.elements import ABSENT, present
from planish.topology.orbits import leader_of
from planish.topology.stars import Stars, clear_star, smallest_star

ELEMENT_MASK = (1 << WINNER_SHIFT) - 1


@device_function
def _average_sizes(metric: Table, isotropic: Table, new: int, vertex: int, other: int) -> None:
    if metric is not None:
        metric[new] = as_metric(scale(add(metric[vertex], metric[other]), 0.5)[:-1])
    if isotropic is not None:
        isotropic[new] = math.sqrt(isotropic[vertex] * isotropic[other])


@device_function
def add_vertex(mesh: Tables, new: int, ends: Row, point: Row, inherited: Any, averaged: Any) -> None:
    """On an edge, before its elements change. The vertex is on the least feature that the edge is on."""
    (vertex, other), dimension = ends, 3
    for place in smallest_star(mesh.stars, ends):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        if element != ABSENT:
            dimension = min(dimension, present(row) - 1)
    mesh.points[new], mesh.classification[new] = point, dimension
    clear_star(mesh.stars, new)
    _average_sizes(mesh.metric, mesh.isotropic, new, vertex, other)
    inherit(inherited, new, vertex)
    average_ends(averaged, new, vertex, other)


@kernel
def _add_vertices(
    i: int, candidates: Candidates, offsets: Table, first: int, mesh: Tables, inherited: Any, averaged: Any
) -> None:
    if offsets[i + 1] == offsets[i]:
        return
    vertex, other = widen(candidates.vertices[i]), widen(candidates.targets[i][0])
    new = first + (offsets[i] >> WINNER_SHIFT)
    add_vertex(mesh, new, (vertex, other), candidates.points[i], inherited, averaged)
    candidates.targets[i] = other, new


@kernel
def _rebuild(
    i: int, candidates: Candidates, offsets: Table, first: int, stars: Stars, inherited: Any, tables: Any
) -> None:
    if offsets[i + 1] == offsets[i]:
        return
    shapes, classification, origins, colours, periodic = tables
    vertex, (other, apex) = widen(candidates.vertices[i]), widen(candidates.targets[i])
    child = first + (offsets[i] & ELEMENT_MASK)
    colours[leader_of(periodic, apex)] = UNCOLOURED  # every new edge ends there
    # Other winners mark elements of this star as removed meanwhile, but none of those has both ends.
    for place in smallest_star(stars, (vertex, other)):
        element, row = in_cavity(stars, place, vertex, other)
        if element != ABSENT:
            for end in range(child_count(row, vertex, other, apex)):
                stars.elements[child] = substitute(row, other if end else vertex, apex)
                inherit(inherited, child, element)
                child += 1
            set_entry(stars.elements, element, 0, ABSENT)
            shapes[element] = NOT_A_CELL
    if other == vertex:
        clear_star(stars, vertex)
        classification[vertex], origins[vertex] = FIXED, REMOVED


def apply_winners(work: WorkingMesh, candidates: Candidates, needs: Array, splitting: bool) -> int:
    """Given the `needs` of `select_winners`. Returns their number; new vertices come in their order."""
    device, count = work.device, len(needs)
    offsets, total = exclusive_scan(device, needs)
    winners, elements = total >> WINNER_SHIFT, total & ELEMENT_MASK
    if winners:
        work.reserve(winners * splitting, elements, GROWTH)
        if splitting:
            columns = work.columns(VERTICES, INHERITED), work.columns(VERTICES, AVERAGED)
            device.run(_add_vertices, count, candidates, offsets, work.vertex_count, work.tables, *columns)
            work.topology.vertex_count += winners
        inherited = work.columns(ELEMENTS, INHERITED)
        tables = (work[SHAPES], work.classification, work[ORIGINS], work[COLOURS], work.periodic)
        device.run(_rebuild, count, candidates, offsets, work.element_count, work.stars, inherited, tables)
        work.topology.enter(elements)
    return winners
