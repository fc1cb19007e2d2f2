"""Plain lists of elements, as files hold them. They lie below `Mesh`, and know nothing of it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError


class Block(NamedTuple):
    """Elements of one kind. In a mesh, those that planish leaves alone: quads, prisms, pyramids, hexahedra.

    Kinds and the order of their vertices are meshio's: "quad", "wedge", "pyramid", "hexahedron".
    """

    kind: str
    vertices: np.ndarray
    tags: np.ndarray | None
    data: dict[str, np.ndarray]


class Kind(NamedTuple):
    dimension: int
    size: int
    vtk: int


KINDS = {
    "vertex": Kind(0, 1, 1),
    "line": Kind(1, 2, 3),
    "line3": Kind(1, 3, 21),
    "triangle": Kind(2, 3, 5),
    "triangle6": Kind(2, 6, 22),
    "quad": Kind(2, 4, 9),
    "quad8": Kind(2, 8, 23),
    "quad9": Kind(2, 9, 28),
    "tetra": Kind(3, 4, 10),
    "tetra10": Kind(3, 10, 24),
    "pyramid": Kind(3, 5, 14),
    "pyramid13": Kind(3, 13, 27),
    "pyramid14": Kind(3, 14, 0),
    "wedge": Kind(3, 6, 13),
    "wedge15": Kind(3, 15, 26),
    "wedge18": Kind(3, 18, 32),
    "hexahedron": Kind(3, 8, 12),
    "hexahedron20": Kind(3, 20, 25),
    "hexahedron27": Kind(3, 27, 29),
    **{f"polygon{size}": Kind(2, size, 7) for size in range(5, 65)},
}
LINEAR = ("line", "triangle", "quad", "tetra", "pyramid", "wedge", "hexahedron")
# By dimension: the simplex of first order, and that of second order.
SIMPLICES = (("vertex", ""), ("line", "line3"), ("triangle", "triangle6"), ("tetra", "tetra10"))
MID_EDGES = np.array([(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)])  # the ends of each mid-side node

ENTITY, RIDGE, SETS = LABEL_FIELDS = ("gmsh:geometrical", "medit:ridge", "abaqus:sets")

NODE_SETS = "abaqus:node_sets"

_POLY_LINE, POLYGON = 4, 7
_BY_CODE = {kind.vtk: name for name, kind in KINDS.items() if kind.vtk not in (0, POLYGON)}
# General types at the size of a fixed one: poly-vertex, poly-line, polygon and the Lagrange cells.
_BY_CODE_AND_SIZE = {
    **{(2, 1): "vertex", (_POLY_LINE, 2): "line", (POLYGON, 3): "triangle", (POLYGON, 4): "quad"},
    **{(68, 2): "line", (68, 3): "line3", (69, 3): "triangle", (69, 6): "triangle6"},
    **{(70, 4): "quad", (71, 4): "tetra", (71, 10): "tetra10", (72, 8): "hexahedron"},
    **{(POLYGON, kind.size): name for name, kind in KINDS.items() if kind.vtk == POLYGON},
}
# The attributes of a mesh that hold its simplices, from the highest dimension down.
PARTS = (
    ("cells", "tags", "cell_data", "mid_nodes"),
    ("facets", "facet_tags", "facet_data", "facet_mid_nodes"),
    ("edges", "edge_tags", "edge_data", "edge_mid_nodes"),
)


def dimension_of(block: Block) -> int:
    return KINDS[block.kind].dimension


def first_order(kind: str) -> str:
    """The kind that has only the corners of this one."""
    return plain if (plain := kind.rstrip("0123456789")) in LINEAR else kind


def vtk_kind(code: int, size: int, cell: int) -> str:
    kind = _BY_CODE.get(code) or _BY_CODE_AND_SIZE.get((code, size))
    if kind is None or KINDS[kind].size != size:
        raise PlanishError(f"cell {cell}: VTK type {code} with {size} vertices is not supported")
    return kind


def vertex_numbers(numbers: np.ndarray, count: int, what: str, first: int = 0) -> np.ndarray:
    """Rows of vertex numbers counted from `first`, range-checked and then counted from 0."""
    if count >= 2**31:
        raise PlanishError(f"{count} vertices are too many; the limit is 2,147,483,647")
    if numbers.dtype.kind not in "iu":
        raise PlanishError(f"the vertex numbers of each {what} must be integers, not {numbers.dtype}")
    # NumPy is slow on the columns of a file's table, so those are read once. Negative numbers become large.
    kind = np.dtype(np.int32 if numbers.itemsize <= 4 else np.int64)
    result = (
        np.subtract(numbers, first, dtype=kind, casting="unsafe")
        if first
        else numbers.astype(kind, copy=False)
    )
    if result.size and result.view(f"u{kind.itemsize}").max() >= count:
        place = np.argwhere((numbers < first) | (numbers >= count + first))[0]
        raise PlanishError(
            f"{what} {place[0] + first} uses vertex {numbers[tuple(place)]}, "
            f"but the vertices are numbered {first} to {count + first - 1}"
        )
    return np.require(result, np.int32, ["C", "W", "A"])


def edge_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each edge, with its lower end in the upper 32 bits."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def keys_of_edges(simplices: np.ndarray) -> np.ndarray:
    """The `edge_keys` of each, in the order of its mid-side nodes."""
    corners = simplices.shape[1]
    return edge_keys(*(simplices[:, ends] for ends in MID_EDGES[: corners * (corners - 1) // 2].T))


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def column(blocks: Sequence[Block], name: str | None) -> list[np.ndarray]:
    """A field, or the tags, for every block: zero where a block lacks it."""
    found = [block.tags if name is None else block.data.get(name) for block in blocks]
    model = next((rows for rows in found if rows is not None), np.zeros(0, np.int32))
    if any(rows is not None and rows.shape[1:] != model.shape[1:] for rows in found):
        raise PlanishError(f"the field {name!r} has different shapes on different elements; rename one")
    return [
        np.zeros((len(block.vertices), *model.shape[1:]), model.dtype) if rows is None else rows
        for block, rows in zip(blocks, found, strict=True)
    ]


def field_names(blocks: Iterable[Block]) -> list[str]:
    return list(dict.fromkeys(name for block in blocks for name in block.data))


def merge_kinds(blocks: Iterable[Block]) -> dict[str, Block]:
    """One block for each kind that has elements, in order of first appearance."""
    runs: dict[str, list[Block]] = {}
    for block in blocks:
        if block.kind not in KINDS:
            raise PlanishError(f"elements of type {block.kind} are not supported")
        if len(block.vertices):
            if block.vertices.shape[1:] != (KINDS[block.kind].size,):
                raise PlanishError(f"each {block.kind} must have {KINDS[block.kind].size} vertices")
            runs.setdefault(block.kind, []).append(block)
    return {
        kind: Block(
            kind,
            joined([block.vertices for block in run]),
            joined(column(run, None)) if any(block.tags is not None for block in run) else None,
            {name: joined(column(run, name)) for name in field_names(run)},
        )
        for kind, run in runs.items()
    }


def checked_points(points: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        points = np.require(points, np.float64, ["C", "W", "A"])
    if not np.isfinite(points).all():
        vertex = np.argwhere(~np.isfinite(points))[0, 0]
        raise PlanishError(f"vertex {vertex} (counted from 0) is not finite: {points[vertex].tolist()}")
    return points


def sort_elements(points: np.ndarray, blocks: Iterable[Block]) -> dict[str, Any]:
    """The keywords of `Mesh` for listed elements: cells, facets, edges, corners and the rest, all checked."""
    points = checked_points(points)
    kinds = {
        kind: block._replace(vertices=vertex_numbers(block.vertices, len(points), kind))
        for kind, block in merge_kinds(blocks).items()
    }
    top = max([2, *map(dimension_of, kinds.values())])
    orders = [kind for kind in SIMPLICES[top] if kind in kinds]
    others = [kind for kind in kinds if first_order(kind) in LINEAR and KINDS[kind].dimension == top]
    if len(orders) > 1 or not (orders or others):
        found = ", ".join(f"{len(block.vertices)} {kind}" for kind, block in kinds.items()) or "no elements"
        wanted = "tetrahedra" if top == 3 else "triangles or tetrahedra"
        raise PlanishError(f"planish needs {wanted}, all of one order, but found {found}")
    labels = [name for name in LABEL_FIELDS if _divides(name, kinds.values(), kinds[(orders or others)[0]])]
    attributes: dict[str, Any] = {
        "points": points,
        "cells": np.empty((0, top + 1), np.int32),
        "labels": labels,
    }
    for dimension, (part, tags, data, mid_nodes) in zip(range(top, 0, -1), PARTS, strict=False):
        if kind := next((kind for kind in SIMPLICES[dimension] if kind in kinds), ""):
            block = kinds.pop(kind)
            attributes[part] = np.ascontiguousarray(block.vertices[:, : dimension + 1])
            attributes[tags], attributes[data] = block.tags, block.data
            if kind == SIMPLICES[dimension][1]:
                attributes[mid_nodes] = block.vertices[:, dimension + 1 :].copy()
    if corners := kinds.pop("vertex", None):
        attributes.update(corners=corners.vertices[:, 0], corner_tags=corners.tags, corner_data=corners.data)
    return attributes | {"blocks": tuple(kinds.values())}


def _divides(name: str, blocks: Iterable[Block], cells: Block) -> bool:
    """Whether a field marks parts of the mesh. Some exporters give each cell an entity of its own."""
    found = [block.data[name] for block in blocks if name in block.data]
    if not found or any(rows.dtype.kind not in "iu" or rows.ndim != 1 for rows in found):
        return False
    sample = cells.data.get(name, found[0][:0])[:1000]
    return name != ENTITY or len(sample) < 16 or len(set(sample.tolist())) < len(sample)


def with_field(block: Block, name: str, rows: np.ndarray) -> Block:
    return block._replace(data={**block.data, name: rows})


def compact(values: np.ndarray) -> np.ndarray:
    """A copy of integers, in 32 bits where they fit."""
    narrow = np.can_cast(values.dtype, np.int32)
    fits = narrow or not values.size or (values.min() >= -(2**31) and values.max() < 2**31)
    return values.astype(np.int32 if fits else np.int64)


def with_z(points: np.ndarray) -> np.ndarray:
    return points if points.shape[1] == 3 else np.column_stack([points, np.zeros(len(points), points.dtype)])


def flat_rows(rows: np.ndarray) -> np.ndarray:
    """A field as files hold it: tensors row by row, truth values as bytes."""
    rows = rows.view(np.uint8) if rows.dtype == bool else rows
    return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows
