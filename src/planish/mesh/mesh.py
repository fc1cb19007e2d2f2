"""The mesh as users hold it: plain arrays, numbered from 0."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError

# A NumPy array, or a device array from CuPy, PyTorch, JAX or planish.memory.
AnyArray = Any


class Block(NamedTuple):
    """Elements that planish leaves alone: quads, prisms, pyramids, hexahedra."""

    kind: str
    vertices: np.ndarray
    tags: np.ndarray | None
    data: dict[str, np.ndarray]


@dataclass(eq=False, repr=False)
class Mesh:
    """Triangles or tetrahedra, with their fields and their tagged parts.

    Attributes:
        points: (n, 2|3) coordinates.
        cells: (m, 3|4) vertices of each triangle or tetrahedron, in either orientation.
        point_data, cell_data: fields with one row per vertex or per cell.
        tags: the material of each cell.
        facets: listed edges of a triangle mesh or faces of a tetrahedral one, on the boundary or inside.
            The boundary need not be listed.
        edges: (e, 2) listed edges of a tetrahedral mesh. Vertices stay on them.
        corners: tagged points. They never move and are never removed.
        facet_tags, edge_tags, corner_tags: one integer for each of those.
        facet_data, edge_data: fields with one row per facet or per edge.
        labels: names of integer fields in `cell_data`, `facet_data` and `edge_data` whose borders are
            kept as those of tags are.
        pinned: other vertices that never move and are never removed.
        required: vertices of what must come back as it is. They are pinned, and each edge, facet or cell
            that has only such vertices is kept too.
        blocks: elements of other types. Their vertices count as required.
        source: how the file that the mesh came from was laid out, for `write`.
        summary: how the verb that made this mesh ended.
    """

    points: AnyArray
    cells: AnyArray
    _: KW_ONLY
    point_data: dict[str, AnyArray] = field(default_factory=dict)
    cell_data: dict[str, AnyArray] = field(default_factory=dict)
    tags: AnyArray | None = None
    facets: AnyArray | None = None
    facet_tags: AnyArray | None = None
    facet_data: dict[str, AnyArray] = field(default_factory=dict)
    edges: AnyArray | None = None
    edge_tags: AnyArray | None = None
    edge_data: dict[str, AnyArray] = field(default_factory=dict)
    corners: AnyArray | None = None
    corner_tags: AnyArray | None = None
    labels: tuple[str, ...] = ()
    pinned: AnyArray | None = None
    required: AnyArray | None = None
    blocks: tuple[Block, ...] = ()
    source: Any = None
    summary: Any = None

    def __post_init__(self) -> None:
        if not hasattr(self.points, "shape"):
            self.points = np.asarray(self.points, dtype=np.float64)
        if not hasattr(self.cells, "shape"):
            self.cells = np.asarray(self.cells)
        if len(self.points.shape) != 2 or self.points.shape[1] not in (2, 3):
            raise PlanishError(f"points must have shape (n, 2) or (n, 3), not {tuple(self.points.shape)}")
        if len(self.cells.shape) != 2 or self.cells.shape[1] not in (3, 4):
            raise PlanishError(f"cells must have shape (m, 3) or (m, 4), not {tuple(self.cells.shape)}")
