"""How much of one cell lies in another, from its corners' barycentric coordinates in the other.

The cell is cut by one facet's plane after another, into simplices whose shares of it are products of the
places of the cuts along its edges. No polyhedron is built, so rounding has no topology to break.
"""

from planish.compute import Table, shared
from planish.compute.primitives import Row, add_scaled, entry, pick, scratch, sub
from planish.geometry.frames import coordinates

ON_PLANE = 1e-13  # a coordinate that is zero but for rounding
MOST_PIECES = 8  # that wait for a cut: each of three cuts adds two


@shared
def _snapped(weights: Row) -> Row:
    a, b, c, d = weights[0], weights[1], weights[2], weights[-1]
    a, b, c = a * (abs(a) > ON_PLANE), b * (abs(b) > ON_PLANE), c * (abs(c) > ON_PLANE)
    if len(weights) == 3:
        return a, b, c
    return a, b, c, d * (abs(d) > ON_PLANE)


@shared
def placed(corners: Row, origin: Row, gradients: Row) -> Row:
    """The coordinates of each corner in the cell with this first corner and these `duals`."""
    a = _snapped(coordinates(gradients, sub(corners[0], origin)))
    b = _snapped(coordinates(gradients, sub(corners[1], origin)))
    c = _snapped(coordinates(gradients, sub(corners[2], origin)))
    if len(corners) == 3:
        return a, b, c
    return a, b, c, _snapped(coordinates(gradients, sub(corners[3], origin)))


@shared
def not_inside(weights: Row) -> int:
    """A bit for each plane that a point is on or behind."""
    bits = 0
    for plane in range(len(weights)):
        bits |= (weights[plane] <= 0.0) << plane
    return bits


@shared
def _behind(weights: Row) -> int:
    bits = 0
    for plane in range(len(weights)):
        bits |= (weights[plane] < 0.0) << plane
    return bits


@shared
def separating(piece: Row) -> int:
    """A bit for each plane that has the whole piece on or behind it."""
    return not_inside(piece[0]) & not_inside(piece[1]) & not_inside(piece[2]) & not_inside(piece[-1])


@shared
def _crossing(rows: Table, start: int, end: int, plane: int) -> tuple[Row, float]:
    """Where the plane cuts the edge between two rows, and how far along the edge that is."""
    height = entry(rows, start, plane)
    along = height / (height - entry(rows, end, plane))
    return add_scaled(rows[start], sub(rows[end], rows[start]), along), along


@shared
def _simplex(a: Row, b: Row, c: Row, d: Row) -> Row:
    if len(a) == 3:
        return a, b, c
    return a, b, c, d


@shared
def share_inside(corners: Row) -> float:
    """The share of a cell in which no coordinate is negative, from its `placed` corners."""
    last = len(corners) - 1
    pieces, shares, uncut = scratch(MOST_PIECES, corners), scratch(MOST_PIECES, 1.0), scratch(MOST_PIECES, 0)
    rows = scratch(4, corners[0])
    pieces[0], shares[0], uncut[0] = corners, 1.0, 15
    waiting, total = 1, 0.0
    while waiting > 0:
        waiting -= 1
        piece, share, planes = pieces[waiting], shares[waiting], uncut[waiting]
        if separating(piece) & planes:
            continue
        planes &= _behind(piece[0]) | _behind(piece[1]) | _behind(piece[2]) | _behind(piece[-1])
        if planes == 0:
            total += share
            continue
        plane = (0x12131210 >> 2 * planes) & 3  # the lowest bit that is set
        planes &= planes - 1
        inside, back = 0, last
        for corner in piece:
            kept = pick(corner, plane) > 0.0
            rows[inside if kept else back] = corner
            inside, back = inside + kept, back - 1 + kept
        if inside == 1 or inside == last:
            # One corner is cut off. It is either all that stays, or is taken from the whole.
            tip, first = (0, 1) if inside == 1 else (last, 0)
            p, tp = _crossing(rows, tip, first, plane)
            q, tq = _crossing(rows, tip, first + 1, plane)
            r, tr = _crossing(rows, tip, first + last - 1, plane)
            part = share * tp * tq * (tr if last == 3 else 1.0)
            if planes == 0:
                total += part if inside == 1 else share - part
                continue
            uncut[waiting] = planes
            waiting += inside != 1
            pieces[waiting] = _simplex(rows[tip], p, q, r)
            shares[waiting], uncut[waiting] = part if inside == 1 else -part, planes
            waiting += 1
        else:
            ac, tac = _crossing(rows, 0, 2, plane)
            ad, tad = _crossing(rows, 0, last, plane)
            bc, tbc = _crossing(rows, 1, 2, plane)
            bd, tbd = _crossing(rows, 1, last, plane)
            parts = share * tac * tad, share * tac * (1.0 - tad) * tbd, share * (1.0 - tac) * tbc * tbd
            if planes == 0:
                total += parts[0] + parts[1] + parts[2]
                continue
            pieces[waiting] = _simplex(rows[0], rows[1], ac, ad)
            pieces[waiting + 1] = _simplex(rows[1], ac, ad, bd)
            pieces[waiting + 2] = _simplex(rows[1], ac, bc, bd)
            for k in range(3):
                shares[waiting + k], uncut[waiting + k] = parts[k], planes
            waiting += 3
    return total
