"""What may not change, and why. `find_constraints` alone decides that.

A vertex with a reason neither moves nor is removed, and an element with one is not removed. Reasons rise in
firmness. A vertex records its firmest, and an element the weakest of its vertices', if that is firm enough.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max, substitute, widen
from planish.compute.rows import as_type, scatter
from planish.domain.attributes import ELEMENTS, Attribute
from planish.domain.checks import checked_vertices
from planish.domain.coincidence import coincident_pairs, hold_pairs
from planish.domain.input import InputMesh
from planish.domain.materials import listed_nodes
from planish.domain.mid_nodes import hold_edges, hold_second_order
from planish.domain.options import Options
from planish.domain.periodicity import Periodicity
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.parts import Part, frozen_parts
from planish.topology.elements import ABSENT, holds_all, is_cell
from planish.topology.stars import Stars, row_at, smallest_star

FREE, TAGGED_POINT, PINNED, ON_AXIS, CURVED_CELL = range(5)
FIXED_BOUNDARY, NEAR_CROSSING, LOOSE, OTHER_CELLS, COINCIDENT, UNMATCHED, FROZEN_PART = range(5, 12)
LAYER, AT_FOLD, AT_CROSSING, REQUIRED, FROZEN = range(12, 17)
KEEPS_FACETS, KEEPS_CELLS = FIXED_BOUNDARY, LAYER

REASONS = {
    TAGGED_POINT: "a tagged point",
    PINNED: "pinned",
    ON_AXIS: "on a periodic axis",
    CURVED_CELL: "on a curved or held second-order edge",
    FIXED_BOUNDARY: "on the fixed boundary",
    NEAR_CROSSING: "held where surfaces would have crossed",
    LOOSE: "on a facet or edge of no cell",
    OTHER_CELLS: "on a quad, prism, pyramid or hexahedron",
    COINCIDENT: "on a crack or a contact face",
    UNMATCHED: "on a periodic boundary that is held",
    FROZEN_PART: "frozen",
    LAYER: "in a boundary layer",
    AT_FOLD: "held where second-order cells would have folded",
    AT_CROSSING: "held where surfaces would have crossed",
    REQUIRED: "required",
    FROZEN: "frozen",
}

CONSTRAINTS = Attribute("constraint", ELEMENTS, np.uint8, FREE)


class Constraints(NamedTuple):
    """A reason for each vertex and each element of the input."""

    vertices: Array
    elements: Array | None  # None where the job only moves vertices
    lasting: Array  # the part of `vertices` that outlasts a change of coordinates


@kernel
def _hold(i: int, vertices: Table, reason: int, reasons: Table) -> None:
    if vertices[i] != ABSENT:
        atomic_max(reasons, vertices[i], reason)


@kernel
def _hold_loose(i: int, stars: Stars, first: int, reasons: Table) -> None:
    """A listed facet or edge that belongs to no cell, such as a beam, is only passed through."""
    row = widen(stars.elements[first + i])
    for place in smallest_star(stars, row[:2]):
        other = row_at(stars, place)
        if is_cell(other) & holds_all(other, substitute(row[:3], ABSENT, row[0])):
            return
    for vertex in row:
        if vertex >= 0:
            atomic_max(reasons, vertex, LOOSE)


@kernel
def _hold_elements(element: int, elements: Table, reasons: Table, result: Table) -> None:
    row, weakest = elements[element], FROZEN
    for vertex in row:
        if vertex >= 0:
            weakest = min(weakest, reasons[vertex])
    if weakest >= (KEEPS_CELLS if is_cell(row) else KEEPS_FACETS):
        result[element] = max(result[element], weakest)


@kernel
def _hold_orbits(vertex: int, leaders: Table, upward: int, reasons: Table) -> None:
    if leaders[vertex] != ABSENT:
        source, target = (vertex, widen(leaders[vertex])) if upward else (widen(leaders[vertex]), vertex)
        atomic_max(reasons, target, reasons[source])


def _hold_given(device: Device, vertices: np.ndarray, reason: int, reasons: Array) -> None:
    if vertices.size:
        device.run(_hold, vertices.size, as_type(device, vertices.ravel(), np.int32), reason, reasons)


def _hold_periodic(input_mesh: InputMesh, periodicity: Periodicity | None, reasons: Array) -> None:
    """Hold the pairs that the passes cannot keep in step, and the images of all that is held."""
    device, count, given = input_mesh.device, input_mesh.vertex_count, input_mesh.mesh.periodic
    pairs = periodicity.unexplained if periodicity else checked_vertices("periodic", given, count)
    _hold_given(device, pairs, UNMATCHED, reasons)
    if len(pairs):
        device.run(hold_pairs, len(pairs), device.borrow(pairs), input_mesh.stars, ON_AXIS, reasons)
    if periodicity:
        _hold_given(device, periodicity.unmatched, UNMATCHED, reasons)
        for upward in (1, 0):
            device.run(_hold_orbits, count, periodicity.leaders, upward, reasons)


def _lasting(input_mesh: InputMesh, options: Options, frozen: list[Part]) -> Array:
    device, mesh = input_mesh.device, input_mesh.mesh
    count, first = input_mesh.vertex_count, input_mesh.cell_count
    named = [
        ("corners", mesh.corners, TAGGED_POINT),
        ("pinned", mesh.pinned, PINNED),
        ("required", mesh.required, REQUIRED),
        *((block.kind, block.vertices, OTHER_CELLS) for block in mesh.blocks),
    ]
    for group, numbers in frozen:
        vertices = numbers if group == "vertices" else on_host(getattr(mesh, group))[numbers]
        named.append((group, vertices, FROZEN if group == "vertices" else FROZEN_PART))
    reasons = device.zeros(count, np.int32)
    for name, given, reason in named:
        if given is not None:
            _hold_given(device, checked_vertices(name, given, count), reason, reasons)
    device.run(_hold_loose, len(input_mesh.labels), input_mesh.stars, first, reasons)
    if len(pairs := coincident_pairs(input_mesh)):
        device.run(hold_pairs, len(pairs), device.borrow(pairs), input_mesh.stars, COINCIDENT, reasons)
    if options.boundary == "fixed":
        rows = input_mesh.elements[first : input_mesh.element_count]
        device.run(_hold, rows.size, rows.reshape((rows.size,)), FIXED_BOUNDARY, reasons)
    return reasons


def find_constraints(
    input_mesh: InputMesh,
    options: Options,
    periodicity: Periodicity | None,
    found: Mapping[int, Array],
    reconnecting: bool,
    earlier: Constraints | None = None,
) -> Constraints:
    """What the file and the options demand, and what the mesh's own nature does.

    Args:
        found: by reason, the vertices that the geometry or the metric cannot let go.
        earlier: those of the same mesh at other coordinates. A crack that has opened since stays held.
    """
    device = input_mesh.device
    frozen = [] if earlier else frozen_parts(input_mesh.mesh, options.materials, options.frozen)
    lasting = earlier.lasting if earlier else _lasting(input_mesh, options, frozen)
    reasons, elements = device.clone(lasting), None
    for reason, vertices in found.items():
        device.run(_hold, len(vertices), vertices, reason, reasons)
    second_order = input_mesh.mesh.mid_nodes is not None
    if not reconnecting:
        _hold_given(device, listed_nodes(input_mesh.mesh), PINNED, reasons)
    if reconnecting:
        elements = device.zeros(input_mesh.element_count, np.uint8)
        if second_order:
            meshes = input_mesh.mesh, input_mesh.background, input_mesh.mid_nodes
            hold_edges(device, *meshes, CURVED_CELL, reasons, elements)
    if input_mesh.mesh.periodic is not None:
        _hold_periodic(input_mesh, periodicity, reasons)
    if second_order and not reconnecting:
        tables = input_mesh.background, input_mesh.mid_nodes.nodes, reasons
        device.run(hold_second_order, input_mesh.cell_count, *tables, CURVED_CELL, reasons)
    if elements is not None:
        device.run(_hold_elements, len(elements), input_mesh.elements, reasons, elements)
        for cells in (numbers.astype(np.int32) for group, numbers in frozen if group == "cells"):
            scatter(device, device.full(len(cells), FROZEN, np.uint8), device.borrow(cells), elements)
    return Constraints(reasons, elements, lasting)


def with_more(
    input_mesh: InputMesh, periodicity: Periodicity | None, before: Constraints, vertices: Array, reason: int
) -> Constraints:
    device, reasons, elements = input_mesh.device, input_mesh.device.clone(before.vertices), before.elements
    device.run(_hold, len(vertices), vertices, reason, reasons)
    if periodicity:
        _hold_periodic(input_mesh, periodicity, reasons)
    if elements is not None:
        elements = device.clone(elements)
        device.run(_hold_elements, len(elements), input_mesh.elements, reasons, elements)
    return Constraints(reasons, elements, before.lasting)
