"""The size of the overlap of two cells, from the barycentric coordinates of one's corners in the other.

One cell is clipped by the planes of the other's facets. In four of five pairs of tetrahedra, one plane cuts
nothing and a second leaves a simplex. `meet` measures those at once, and leaves the others, which take far
more work, to `part_of_overlap`. As in `clipping`, nothing branches on a value.
"""

from typing import NamedTuple

from planish.compute import device_function
from planish.compute.primitives import Row, pick, sub
from planish.numerics.clipping import cut, either, either_row, either_simplex, share_in_three, share_in_two
from planish.numerics.frames import coordinates, duals
from planish.numerics.simplex import measure, spokes_of

ON_PLANE = 1e-13  # a coordinate that is zero but for rounding
NO_OVERLAP = 1e-13  # of the smaller cell: what rounding makes of two cells that only touch
# Errors are roundings of the cell that is clipped. So that is the smaller, or within this ratio the easier.
ALIKE = 16.0


class Sides(NamedTuple):
    """How a cell lies to the planes of another."""

    apart: bool  # it is on or behind one of them
    outside: int  # a bit for each corner whose opposite facet is on or behind one
    cutting: int  # a bit for each plane that has a corner behind it
    easy: int  # a bit for each plane that leaves a simplex


@device_function
def _placed(corners: Row, cell: Row) -> Row:
    gradients = duals(spokes_of(cell))
    a = coordinates(gradients, sub(corners[0], cell[0]))
    b = coordinates(gradients, sub(corners[1], cell[0]))
    c = coordinates(gradients, sub(corners[2], cell[0]))
    if len(corners) == 3:
        return a, b, c
    return a, b, c, coordinates(gradients, sub(corners[3], cell[0]))


@device_function
def _sides(piece: Row) -> Sides:
    apart, outside, cutting, easy = False, 0, 0, 0
    for plane in range(len(piece)):
        before, least = 0, 0.0
        for corner in range(len(piece)):
            height = pick(pick(piece, corner), plane)
            before |= (height > ON_PLANE) << corner
            least = either(height < least, height, least)
        alone, cuts = before & (before - 1) == 0, least < -ON_PLANE
        apart |= before == 0
        outside |= either(alone, before, 0)
        cutting |= cuts << plane
        easy |= (alone | (not cuts)) << plane
    return Sides(apart, outside, cutting, easy)


@device_function
def _effort(sides: Sides) -> int:
    """0 if a tetrahedron is clipped at once; else the number of parts that the first plane leaves of it."""
    at_once = (sides.cutting != 15) & (sides.easy & (sides.easy - 1) != 0)
    return either(at_once, 0, either(sides.easy != 0, 1, 3))


@device_function
def _first_of(planes: int) -> int:
    """`lowest_bit` of four, which vector registers lack."""
    return either(planes & 3 != 0, 1 - (planes & 1), 3 - (planes >> 2 & 1))


@device_function
def _turned(row: Row, first: int, second: int) -> Row:
    """Four coordinates, with these two at the front."""
    a, b, c, d = either_row(first & 1 != 0, (row[1], row[0], row[3], row[2]), row)
    a, b, c, d = either_row(first & 2 != 0, (c, d, a, b), (a, b, c, d))
    b, c, d = either_row(
        first ^ second == 2, (c, b, d), either_row(first ^ second == 3, (d, c, b), (b, c, d))
    )
    return a, b, c, d


@device_function
def _share_at_once(piece: Row, cutting: int, easy: int) -> float:
    if len(piece) == 3:
        return share_in_three(piece)
    idle = _first_of(~cutting)
    plane = _first_of(easy & ~(1 << idle))
    a, b = _turned(piece[0], idle, plane)[1:], _turned(piece[1], idle, plane)[1:]
    parts, shares = cut((a, b, _turned(piece[2], idle, plane)[1:], _turned(piece[3], idle, plane)[1:]))
    return shares[0] * share_in_two(parts[0])


@device_function
def _size_of(share: float, new: Row, old: Row, clip_old: bool) -> float:
    new_size, old_size = measure(spokes_of(new), None), measure(spokes_of(old), None)
    size = share * either(clip_old, old_size, new_size)
    return either(size > NO_OVERLAP * either(new_size < old_size, new_size, old_size), size, 0.0)


@device_function
def meet(new: Row, old: Row) -> tuple[float, int, int, int]:
    """A first look at two cells, of which the old one may be flat.

    Returns:
        The size of their overlap, or 0 if it is left to `part_of_overlap`. The number of parts that are left,
        and the `way` to clip them: twice the first plane, plus 1 if the old cell is clipped. A bit for each
        old corner whose opposite facet may reach into the new cell.
    """
    new_size, old_size = measure(spokes_of(new), None), measure(spokes_of(old), None)
    old_in_new, new_in_old = _placed(old, new), _placed(new, old)
    of_old, of_new = _sides(old_in_new), _sides(new_in_old)
    flat = old_size <= NO_OVERLAP * new_size
    apart = of_old.apart | (of_new.apart & (not flat))
    old_effort, new_effort = (0, 0) if len(new) == 3 else (_effort(of_old), _effort(of_new))
    clip_old = old_size < either(old_effort <= new_effort, ALIKE, 1.0 / ALIKE) * new_size
    parts = either(apart, 0, either(clip_old, old_effort, new_effort))
    cutting, easy = either_row(clip_old, of_old[2:], of_new[2:])
    share = _share_at_once(either_simplex(clip_old, old_in_new, new_in_old), cutting, easy)
    size = either(apart | (parts > 0), 0.0, _size_of(share, new, old, clip_old))
    reaching = either(flat, 15, of_new.cutting) & ~of_old.outside
    is_met = (size > 0.0) | (parts > 0) | (flat & (not apart))
    return size, parts, 2 * _first_of(easy) + clip_old, either(is_met, reaching, 0)


@device_function
def part_of_overlap(new: Row, old: Row, way: int, part: int) -> float:
    """The size of one of the parts that `meet` has left."""
    if len(new) == 3:
        return 0.0
    clip_old, plane = way & 1 != 0, way >> 1
    a, b, c, d = _placed(either_simplex(clip_old, old, new), either_simplex(clip_old, new, old))
    a, b = _turned(a, plane, plane), _turned(b, plane, plane)
    parts, shares = cut((a, b, _turned(c, plane, plane), _turned(d, plane, plane)))
    piece = either_simplex(part == 0, parts[0], either_simplex(part == 1, parts[1], parts[2]))
    return _size_of(pick(shares, part) * share_in_three(piece), new, old, clip_old)
