"""The share of a simplex in which some linear functions are all positive, from their values at its corners.

The simplex is cut by one function's plane after another, into simplices whose shares of it are products of
the places of the cuts along its edges. No polyhedron is built, so rounding has no topology to break.

Nothing here branches on a value. So the compiler makes a loop over simplices into one that cuts several at
once in a CPU's vector registers, and the threads of a GPU do not diverge.
"""

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, pick, sub


@device_function
def either[Number: (int, float)](condition: bool, a: Number, b: Number) -> Number:
    """`a if condition else b`, with no branch for the compiler to copy the code that follows into."""
    return pick((b, a), condition)


@device_function
def either_row(condition: bool, a: Row, b: Row) -> Row:
    first, last = either(condition, a[0], b[0]), either(condition, a[-1], b[-1])
    if len(a) == 1:
        return (first,)
    if len(a) == 2:
        return first, last
    if len(a) == 3:
        return first, either(condition, a[1], b[1]), last
    return first, either(condition, a[1], b[1]), either(condition, a[2], b[2]), last


@device_function
def either_simplex(condition: bool, a: Row, b: Row) -> Row:
    first = either_row(condition, a[0], b[0]), either_row(condition, a[1], b[1])
    if len(a) == 3:
        return first[0], first[1], either_row(condition, a[2], b[2])
    return first[0], first[1], either_row(condition, a[2], b[2]), either_row(condition, a[3], b[3])


@device_function
def _ordered(a: float, b: float) -> tuple[float, float]:
    return either(a > b, a, b), either(a < b, a, b)


@device_function
def _share_in_one(piece: Row) -> float:
    a, b = _ordered(piece[0][0], piece[1][0])
    if len(piece) == 3:
        a, d = _ordered(a, piece[2][0])
        b, d = _ordered(b, d)
        below = (a - d) * either(b <= 0.0, a - b, b - d)
        above = either(b <= 0.0, a * a, below - d * d)
    else:
        c, d = _ordered(piece[2][0], piece[3][0])
        a, c = _ordered(a, c)
        b, d = _ordered(b, d)
        b, c = _ordered(b, c)
        tip, foot, wedge = (a - b) * (a - c), (b - d) * (c - d), (a - c) * (b - c) * (b - d)
        below = (a - d) * either(b <= 0.0, tip, either(c >= 0.0, foot, wedge))
        wedge = a * b * (a * b - (a + b) * (c + d)) + c * d * (a * a + a * b + b * b)  # terms of one sign
        above = either(b <= 0.0, a * a * a, either(c >= 0.0, below + d * d * d, wedge))
    return either(a > 0.0, either(d < 0.0, above / below, 1.0), 0.0)


@device_function
def _higher_first(a: Row, b: Row) -> tuple[Row, Row]:
    return either_row(a[0] > b[0], a, b), either_row(a[0] > b[0], b, a)


@device_function
def _towards(start: Row, end: Row) -> tuple[Row, float]:
    """The other functions where an edge ends or the first one falls to 0, and how far along that is."""
    along = either(start[0] > 0.0, either(end[0] < 0.0, start[0] / (start[0] - end[0]), 1.0), 0.0)
    return add_scaled(start[1:], sub(end[1:], start[1:]), along), along


@device_function
def cut(piece: Row) -> tuple[Row, Row]:
    """Two triangles or three tetrahedra that fill the part where the first function is positive, with the
    values of the others; and their shares. The first is the whole part if that is a simplex."""
    a, b = _higher_first(piece[0], piece[1])
    if len(piece) == 3:
        a, c = _higher_first(a, piece[2])
        b, c = _higher_first(b, c)
        (ab, tab), (ac, tac), (bc, tbc) = _towards(a, b), _towards(a, c), _towards(b, c)
        return ((a[1:], ab, ac), (b[1:], ac, bc)), (tab * tac, (1.0 - tac) * tbc)
    c, d = _higher_first(piece[2], piece[3])
    a, c = _higher_first(a, c)
    b, d = _higher_first(b, d)
    b, c = _higher_first(b, c)
    (ab, tab), (ac, tac), (ad, tad), (bd, tbd) = (
        _towards(a, b),
        _towards(a, c),
        _towards(a, d),
        _towards(b, d),
    )
    three = c[0] > 0.0
    tip = either_row(three, c, b)
    end, along = _towards(tip, either_row(three, d, c))
    parts = (a[1:], ab, ac, ad), (b[1:], ac, ad, bd), (tip[1:], either_row(three, ad, ac), bd, end)
    last = either(three, (1.0 - tad) * (1.0 - tbd), (1.0 - tac) * tbd)
    return parts, (tab * tac * tad, tac * (1.0 - tad) * tbd, last * along)


@device_function
def share_in_two(piece: Row) -> float:
    parts, shares = cut(piece)
    share = shares[0] * _share_in_one(parts[0]) + shares[1] * _share_in_one(parts[1])
    return share if len(piece) == 3 else share + shares[-1] * _share_in_one(parts[-1])


@device_function
def share_in_three(piece: Row) -> float:
    parts, shares = cut(piece)
    share = shares[0] * share_in_two(parts[0]) + shares[1] * share_in_two(parts[1])
    return share if len(piece) == 3 else share + shares[-1] * share_in_two(parts[-1])
