"""A mesh whose connectivity has changed, on its device, with the ties that it keeps to its input."""

from typing import NamedTuple

from planish.compute import Table


class Remeshed(NamedTuple):
    """Compact arrays without spare rows. An origin is an element's number in the input."""

    points: Table
    vertex_origins: Table  # the input vertex that this one was, though it may have moved; or ABSENT
    background_cells: Table  # an input cell near each vertex, to walk from
    cells: Table  # positively oriented
    cell_origins: Table  # an ancestor, which is of the same material but need not overlap the cell
    boundary: Table  # all facets and ridges, listed or not, padded with ABSENT
    boundary_origins: Table  # an ancestor, on the same face or line
