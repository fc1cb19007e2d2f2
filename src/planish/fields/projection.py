"""The mean, over each new cell, of values that are constant in each old one.

The weights are the exact sizes of the overlaps, so integrals are kept wherever both meshes cover the same
ground. A mean is never outside the values that it is made of, also where they do not.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import Row, add, dot, filled, prefetch, scale, scratch, sub, take, widen
from planish.compute.rows import select_between
from planish.fields.source import IN_CELLS, Places, Source
from planish.memory import Array
from planish.numerics.clipping import either
from planish.numerics.frames import coordinates, duals
from planish.numerics.overlap import meet, part_of_overlap
from planish.numerics.simplex import measure, spokes_of, total
from planish.numerics.vectors import higher, lower, magnitudes
from planish.topology.adjacency import forget, is_new
from planish.topology.elements import ABSENT
from planish.topology.location import Background
from planish.topology.tree import LEAF, Tree, after, box_of, in_component, in_leaf

UNCOVERED = 1e-11  # of a cell: more than rounding explains
LANES = 4  # doubles in a vector register: a loop of this length with no branch runs its turns at once
BATCH = 48  # old cells whose values are mixed in together; a new tetrahedron meets about 26
MOST_PARTS = 3 * BATCH
SLOTS, MOST_MET = 256, 200  # a cell that meets more old ones than this finds them in the tree
QUEUE = MOST_MET + 4 * LANES  # with room for the partners of the last ones


class Means(NamedTuple):
    """`width` columns for each old cell, and for each new one."""

    width: int
    old: Table
    new: Table
    points: Table  # of the new mesh
    cells: Table


class Batch(NamedTuple):
    """Old cells, and what `meet` says of each and one new cell."""

    elements: Table
    sizes: Table
    parts: Table
    ways: Table
    reaching: Table


@returns_scratch
def _new_batch() -> Batch:
    elements, sizes, small = scratch(BATCH, np.int32(0)), scratch(BATCH, 0.0), np.int8(0)
    return Batch(elements, sizes, scratch(BATCH, small), scratch(BATCH, small), scratch(BATCH, small))


@device_function
def _meet_next(new: Row, mesh: Background, queue: Table, places: range, batch: Batch, held: int) -> None:
    """Append the old cells at 1 to LANES places of a queue to a batch, which must have room for LANES."""
    for lane in range(LANES):
        slot, element = held + lane, queue[min(places.start + lane, places.stop - 1)]
        meeting = meet(new, take(mesh.points, mesh.stars.elements[element]))
        batch.elements[slot] = element
        batch.sizes[slot], batch.parts[slot], batch.ways[slot], batch.reaching[slot] = meeting


@device_function
def _add_parts(new: Row, mesh: Background, batch: Batch, held: int) -> None:
    """Measure the overlaps that `meet` has left."""
    waiting, sizes, count = scratch(MOST_PARTS, np.int16(0)), scratch(LANES, 0.0), 0
    for slot in range(held):
        for part in range(3):
            waiting[count + part] = 4 * slot + part
        count += batch.parts[slot]
    for start in range(0, count, LANES):
        for lane in range(LANES):
            entry = widen(waiting[min(start + lane, count - 1)])
            old = take(mesh.points, mesh.stars.elements[batch.elements[entry >> 2]])
            sizes[lane] = part_of_overlap(new, old, widen(batch.ways[entry >> 2]), entry & 3)
        for lane in range(min(LANES, count - start)):
            batch.sizes[waiting[start + lane] >> 2] += sizes[lane]


@device_function
def _mix_in(means: Means, cell: int, mesh: Background, batch: Batch, held: int, before: float) -> float:
    """Add a batch to a cell's mean over so much of it. Returns how much is then covered."""
    if len(means.cells[cell]) == 4:
        _add_parts(take(means.points, means.cells[cell]), mesh, batch, held)
    covered, kept = before, 0
    for slot in range(held):  # a cell that does not overlap must not pass on its NaN
        size = batch.sizes[slot]
        batch.sizes[kept], batch.elements[kept] = size, batch.elements[slot]
        covered, kept = covered + size, kept + (size > 0.0)
    for column in range(means.width if kept else 0):
        at, inverse = cell * means.width + column, 1.0 / covered
        low = high = means.new[at] if before > 0.0 else means.old[batch.elements[0] * means.width + column]
        mean = before * inverse * low if before > 0.0 else 0.0
        for slot in range(kept):
            value = means.old[batch.elements[slot] * means.width + column]
            mean += batch.sizes[slot] * inverse * value
            low, high = either(value < low, value, low), either(value > high, value, high)
        means.new[at] = low if mean <= low else (high if mean > high else mean)
    return covered


@kernel
def _flood(cell: int, mesh: Background, partners: Table, centres: Places, means: Means, across: int) -> None:
    """Spread from the old cell at the new one's centre, across the facets that reach into the new one."""
    new, first = take(means.points, means.cells[cell]), widen(centres.elements[cell])
    size = measure(spokes_of(new), None)
    for column in range(means.width):  # what a cell keeps that overlaps nothing
        means.new[cell * means.width + column] = means.old[first * means.width + column]
    if not size > 0.0 or take(mesh.points, mesh.stars.elements[first]) == new:
        return
    seen, met, batch = scratch(SLOTS, np.int32(0)), scratch(QUEUE, np.int32(0)), _new_batch()
    forget(seen, SLOTS)
    is_new(seen, SLOTS, first)
    met[0], done, count, held, covered = first, 0, 1, 0, 0.0
    while done < count:
        taken = min(LANES, count - done)
        _meet_next(new, mesh, met, range(done, done + taken), batch, held)
        for slot in range(held, held + taken):
            for corner in range(len(new)):
                met[count] = partner = widen(partners[batch.elements[slot] * len(new) + corner])
                prefetch(mesh.stars.elements, partner)
                prefetch(partners, partner * len(new))
                onward = (batch.reaching[slot] >> corner & 1 != 0) & (partner != ABSENT)
                count += is_new(seen, SLOTS, either(onward, partner, first))  # the first is never new
        done, held = done + taken, held + taken
        if count > MOST_MET:
            centres.states[cell] = IN_CELLS
            return
        if held > BATCH - LANES or done == count:
            held, covered = 0, _mix_in(means, cell, mesh, batch, held, covered)
    if across and covered < (1.0 - UNCOVERED) * size:
        centres.states[cell] = IN_CELLS


@device_function
def _misses(tree: Tree, node: int, new: Row, gradients: Row) -> bool:
    """Whether a node's box lies outside a cell's box, or behind one of its facets."""
    low, high = tree.lows[node], tree.highs[node]
    own_low, own_high = box_of(new)
    if len(low) == len(new):  # two surfaces that should overlap can pass above each other
        margin = filled(low, 0.25 * dot(sub(own_high, own_low), filled(low, 1.0)))
        own_low, own_high = sub(own_low, margin), add(own_high, margin)
    low, high = higher(low, own_low), lower(high, own_high)
    if higher(low, high) != high:
        return True
    half = scale(sub(high, low), 0.5)
    weights = coordinates(gradients, add(sub(low, new[0]), half))
    for corner in range(len(new)):
        slope = total(gradients) if corner == 0 else gradients[corner - 1]
        if weights[corner] + dot(magnitudes(slope), half) < 0.0:
            return True
    return False


@kernel
def _sweep(k: int, chosen: Table, mesh: Background, tree: Tree, ancestor: Table, means: Means) -> None:
    cell = widen(chosen[k])
    new = take(means.points, means.cells[cell])
    gradients, met, batch = duals(spokes_of(new)), scratch(LEAF, np.int32(0)), _new_batch()
    node, held, covered = 1, 0, 0.0
    while node > 0:
        if _misses(tree, node, new, gradients):
            node = after(node)
        elif node < tree.leaves:
            node *= 2
        else:
            count = 0
            for place in in_leaf(tree, node):
                met[count] = tree.order[place]
                count += in_component(mesh, tree, widen(met[count]), widen(ancestor[cell]))
            for start in range(0, count, LANES):
                _meet_next(new, mesh, met, range(start, count), batch, held + start)
            node, held = after(node), held + count
        if held > BATCH - LEAF - LANES or node == 0:
            held, covered = 0, _mix_in(means, cell, mesh, batch, held, covered)


def project(source: Source, points: Array, cells: Array, centres: Places, old: Array) -> Array:
    """The means of the columns of `old`. `centres` are the new cells' centres, located in the source."""
    device, count, width = source.device, len(cells), old.shape[1]
    new = device.empty((count, width), np.float64)
    means = Means(width, old.reshape((old.size,)), new.reshape((new.size,)), points, cells)
    device.run(_flood, count, source.mesh, source.partners, centres, means, source.regions is not None)
    if len(chosen := select_between(device, centres.states, IN_CELLS, IN_CELLS)):
        device.run(_sweep, len(chosen), chosen, source.mesh, source.cell_tree, centres.ancestor, means)
    return new
