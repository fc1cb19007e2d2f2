"""The mean, over each new cell, of values that are constant in each old one.

The weights are the exact sizes of the overlaps, so integrals are kept wherever both meshes cover the same
ground. A mean is never outside the values that it is made of, also where they do not.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, bit_count, dot, filled, scale, scratch, sub, take, widen
from planish.compute.rows import select_between
from planish.fields.source import IN_CELLS, Places, Source
from planish.memory import Array
from planish.numerics.frames import coordinates, duals
from planish.numerics.overlap import cutting, not_inside, placed, separating, share_inside
from planish.numerics.simplex import measure, spokes_of, total
from planish.numerics.vectors import higher, lower, magnitudes
from planish.topology.adjacency import forget, is_new
from planish.topology.elements import ABSENT
from planish.topology.location import Background
from planish.topology.tree import Tree, box_of, in_component, in_leaf

NO_OVERLAP = 1e-13  # of the smaller cell: what rounding makes of two cells that only touch
ALIKE = 16.0  # a ratio of sizes
UNCOVERED = 1e-11  # of a cell: more than rounding explains
SLOTS, MOST_MET = 256, 200  # a cell that meets more old ones than this finds them in the tree


class Means(NamedTuple):
    """`width` columns for each old cell, and for each new one."""

    width: int
    old: Table
    new: Table
    points: Table  # of the new mesh
    cells: Table


@device_function
def _overlap(new: Row, new_size: float, old: Row, old_in_new: Row) -> float:
    """Errors are roundings of the cell that is cut: the smaller, or of two alike the one with fewer cuts."""
    old_size = measure(spokes_of(old), None)
    new_in_old = placed(new, old[0], duals(spokes_of(old)))
    if separating(new_in_old):
        return 0.0
    easier = bit_count(cutting(old_in_new)) < bit_count(cutting(new_in_old))
    cut_old = old_size < (ALIKE if easier else 1.0 / ALIKE) * new_size
    overlap = share_inside(old_in_new if cut_old else new_in_old) * (old_size if cut_old else new_size)
    return overlap if overlap > NO_OVERLAP * min(old_size, new_size) else 0.0


@device_function
def _mix_in(means: Means, cell: int, old: int, share: float) -> None:
    """Move a cell's running mean by `share` of the way to an old cell's values."""
    for column in range(means.width):
        value = means.old[old * means.width + column]
        mean = means.new[cell * means.width + column] if share < 1.0 else value
        mixed = (1.0 - share) * mean + share * value
        low, high = min(mean, value), max(mean, value)
        mixed = low if mixed < low else (high if mixed > high else mixed)
        means.new[cell * means.width + column] = mixed if share < 1.0 else value


@device_function
def _facets_outside(piece: Row) -> int:
    """A bit for each corner whose opposite facet lies outside the cell that the piece is placed in."""
    a, b, c, d = not_inside(piece[0]), not_inside(piece[1]), not_inside(piece[2]), not_inside(piece[-1])
    if len(piece) == 3:
        return (b & c != 0) | (a & c != 0) << 1 | (a & b != 0) << 2
    return (b & c & d != 0) | (a & c & d != 0) << 1 | (a & b & d != 0) << 2 | (a & b & c != 0) << 3


@kernel
def _flood(cell: int, mesh: Background, partners: Table, centres: Places, means: Means, across: int) -> None:
    """Spread from the old cell at the new one's centre, across the facets that reach into the new one."""
    new = take(means.points, means.cells[cell])
    gradients, size = duals(spokes_of(new)), measure(spokes_of(new), None)
    seen, met = scratch(SLOTS, np.int32(0)), scratch(MOST_MET, np.int32(0))
    met[0] = first = widen(centres.elements[cell])
    _mix_in(means, cell, first, 1.0)  # what a cell keeps that overlaps nothing
    if not size > 0.0 or take(mesh.points, mesh.stars.elements[first]) == new:
        return
    forget(seen, SLOTS)
    is_new(seen, SLOTS, first)
    done, count, covered = 0, 1, 0.0
    while done < count:
        element = widen(met[done])
        done += 1
        old = take(mesh.points, mesh.stars.elements[element])
        piece = placed(old, new[0], gradients)
        if separating(piece):
            continue
        overlap = _overlap(new, size, old, piece)
        if overlap > 0.0:
            covered += overlap
            _mix_in(means, cell, element, overlap / covered)
        elif measure(spokes_of(old), None) > NO_OVERLAP * size:
            continue
        if abs(covered - size) < NO_OVERLAP * size:
            return
        outside = _facets_outside(piece)
        for corner in range(len(new)):
            partner = widen(partners[element * len(new) + corner])
            if not outside >> corner & 1 and partner != ABSENT and is_new(seen, SLOTS, partner):
                if count == MOST_MET:
                    centres.states[cell] = IN_CELLS
                    return
                met[count] = partner
                count += 1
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
    gradients, size = duals(spokes_of(new)), measure(spokes_of(new), None)
    node, covered = 1, 0.0
    while node > 0:
        if not _misses(tree, node, new, gradients):
            if node < tree.leaves:
                node *= 2
                continue
            for place in in_leaf(tree, node):
                element = widen(tree.order[place])
                old = take(mesh.points, mesh.stars.elements[element])
                piece = placed(old, new[0], gradients)
                if not separating(piece) and in_component(mesh, tree, element, widen(ancestor[cell])):
                    overlap = _overlap(new, size, old, piece)
                    if overlap > 0.0:
                        covered += overlap
                        _mix_in(means, cell, element, overlap / covered)
        while node & 1:
            node >>= 1
        node += node > 0


def project(source: Source, points: Array, cells: Array, centres: Places, old: Array) -> Array:
    """The means of the columns of `old`. `centres` are the new cells' centres, located in the source."""
    device, count, width = source.device, len(cells), old.shape[1]
    new = device.empty((count, width), np.float64)
    means = Means(width, old.reshape((old.size,)), new.reshape((new.size,)), points, cells)
    device.run(_flood, count, source.mesh, source.partners, centres, means, source.regions is not None)
    if len(chosen := select_between(device, centres.states, IN_CELLS, IN_CELLS)):
        device.run(_sweep, len(chosen), chosen, source.mesh, source.cell_tree, centres.ancestor, means)
    return new
