"""How much of one cell lies in another, from its corners' barycentric coordinates in the other.

The cell is cut by one facet's plane after another, into simplices whose shares of it are products of the
places of the cuts along its edges. No polyhedron is built, so rounding has no topology to break.
"""

from planish.compute import Table, device_function
from planish.compute.primitives import Row, add_scaled, entry, lowest_bit, scratch, sub
from planish.numerics.frames import coordinates
from planish.numerics.vectors import higher

ON_PLANE = 1e-13  # a coordinate that is zero but for rounding
MOST_PIECES = 8  # that wait for a cut: each of three cuts adds two
STACK_ROWS = 4 * MOST_PIECES


@device_function
def _snapped(weights: Row) -> Row:
    a, b, c, d = weights[0], weights[1], weights[2], weights[-1]
    a, b, c = a * (abs(a) > ON_PLANE), b * (abs(b) > ON_PLANE), c * (abs(c) > ON_PLANE)
    if len(weights) == 3:
        return a, b, c
    return a, b, c, d * (abs(d) > ON_PLANE)


@device_function
def placed(corners: Row, origin: Row, gradients: Row) -> Row:
    """The coordinates of each corner in the cell with this first corner and these `duals`."""
    a = _snapped(coordinates(gradients, sub(corners[0], origin)))
    b = _snapped(coordinates(gradients, sub(corners[1], origin)))
    c = _snapped(coordinates(gradients, sub(corners[2], origin)))
    if len(corners) == 3:
        return a, b, c
    return a, b, c, _snapped(coordinates(gradients, sub(corners[3], origin)))


@device_function
def not_inside(weights: Row) -> int:
    """A bit for each plane that a point is on or behind."""
    bits = 0
    for plane in range(len(weights)):
        bits |= (weights[plane] <= 0.0) << plane
    return bits


@device_function
def separating(piece: Row) -> int:
    """A bit for each plane that has the whole piece on or behind it."""
    return not_inside(higher(higher(piece[0], piece[1]), higher(piece[2], piece[-1])))


@device_function
def cutting(piece: Row) -> int:
    """A bit for each plane that has a corner of the piece behind it."""
    bits = 0
    for plane in range(len(piece)):
        behind = (piece[0][plane] < 0.0) | (piece[1][plane] < 0.0) | (piece[2][plane] < 0.0)
        bits |= (behind | (piece[-1][plane] < 0.0)) << plane
    return bits


@device_function
def _ordered(a: float, b: float) -> tuple[float, float]:
    return a if a > b else b, b if a > b else a


@device_function
def _share_above(heights: Row) -> float:
    """The share of a simplex in which a linear function is positive. All sums are of terms of one sign."""
    a, b = _ordered(heights[0], heights[1])
    if len(heights) == 3:
        a, d = _ordered(a, heights[2])
        b, d = _ordered(b, d)
        below = (a - d) * (a - b if b <= 0.0 else b - d)
        above = a * a if b <= 0.0 else below - d * d
    else:
        c, d = _ordered(heights[2], heights[3])
        a, c = _ordered(a, c)
        b, d = _ordered(b, d)
        b, c = _ordered(b, c)
        tip, foot, wedge = (a - b) * (a - c), (b - d) * (c - d), (a - c) * (b - c) * (b - d)
        below = (a - d) * (tip if b <= 0.0 else (foot if c >= 0.0 else wedge))
        wedge = a * b * (a * b - (a + b) * (c + d)) + c * d * (a * a + a * b + b * b)
        above = a * a * a if b <= 0.0 else (below + d * d * d if c >= 0.0 else wedge)
    share = above / below
    return 0.0 if a <= 0.0 else (1.0 if d >= 0.0 else share)


@device_function
def _crossing(rows: Table, start: int, end: int, plane: int) -> tuple[Row, float]:
    """Where the plane cuts the edge between two rows, and how far along the edge that is."""
    height = entry(rows, start, plane)
    along = height / (height - entry(rows, end, plane))
    return add_scaled(rows[start], sub(rows[end], rows[start]), along), along


@device_function
def _simplex(a: Row, b: Row, c: Row, d: Row) -> Row:
    if len(a) == 3:
        return a, b, c
    return a, b, c, d


@device_function
def _heights(rows: Table, first: int, plane: int, like: Row) -> Row:
    a, b, c = entry(rows, first, plane), entry(rows, first + 1, plane), entry(rows, first + 2, plane)
    if len(like) == 3:
        return a, b, c
    return a, b, c, entry(rows, first + 3, plane)


@device_function
def _put(stack: Table, slot: int, a: Row, b: Row, c: Row, d: Row) -> None:
    stack[4 * slot], stack[4 * slot + 1], stack[4 * slot + 2], stack[4 * slot + 3] = a, b, c, d


@device_function
def share_inside(corners: Row) -> float:
    """The share of a cell in which no coordinate is negative, from its `placed` corners."""
    last = len(corners) - 1
    stack, rows = scratch(STACK_ROWS, corners[0]), scratch(4, corners[0])
    shares, uncut = scratch(MOST_PIECES, 1.0), scratch(MOST_PIECES, 0)
    _put(stack, 0, corners[0], corners[1], corners[2], corners[-1])
    shares[0], uncut[0] = 1.0, (2 << last) - 1
    waiting, total = 1, 0.0
    while waiting > 0:
        waiting -= 1
        top, share, planes = 4 * waiting, shares[waiting], uncut[waiting]
        piece = _simplex(stack[top], stack[top + 1], stack[top + 2], stack[top + 3])
        if separating(piece) & planes:
            continue
        planes &= cutting(piece)
        plane = lowest_bit(planes) if planes else 0
        planes &= planes - 1
        if planes == 0:
            was_cut = cutting(piece) & uncut[waiting]
            total += share * _share_above(_heights(stack, top, plane, piece)) if was_cut else share
            continue
        inside, back = 0, last
        for corner in range(len(piece)):
            kept = entry(stack, top + corner, plane) > 0.0
            rows[inside if kept else back] = stack[top + corner]
            inside, back = inside + kept, back - 1 + kept
        first = waiting
        if inside == 1 or inside == last:
            # One corner is cut off. It is either all that stays, or is taken from the whole.
            tip, base = (0, 1) if inside == 1 else (last, 0)
            p, tp = _crossing(rows, tip, base, plane)
            q, tq = _crossing(rows, tip, base + 1, plane)
            r, tr = _crossing(rows, tip, base + last - 1, plane)
            part = share * tp * tq * (tr if last == 3 else 1.0)
            waiting += inside != 1
            _put(stack, waiting, rows[tip], p, q, r)
            shares[waiting] = part if inside == 1 else -part
            waiting += 1
        else:
            ac, tac = _crossing(rows, 0, 2, plane)
            ad, tad = _crossing(rows, 0, last, plane)
            bc, tbc = _crossing(rows, 1, 2, plane)
            bd, tbd = _crossing(rows, 1, last, plane)
            _put(stack, waiting, rows[0], rows[1], ac, ad)
            _put(stack, waiting + 1, rows[1], ac, ad, bd)
            _put(stack, waiting + 2, rows[1], ac, bc, bd)
            shares[waiting], shares[waiting + 1] = share * tac * tad, share * tac * (1.0 - tad) * tbd
            shares[waiting + 2] = share * (1.0 - tac) * tbc * tbd
            waiting += 3
        uncut[first] = uncut[first + 1] = uncut[first + 2] = planes
        if planes & (planes - 1) == 0:
            for slot in range(first, waiting):
                total += shares[slot] * _share_above(_heights(stack, 4 * slot, lowest_bit(planes), piece))
            waiting = first
    return total
