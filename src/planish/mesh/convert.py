"""A mesh to and from plain lists of elements: those of files, meshio-style objects and PyVista grids."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.mesh.mesh import Block, Group, Mesh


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
# By dimension: the simplex of first order, and that of second order.
SIMPLICES = (("vertex", ""), ("line", "line3"), ("triangle", "triangle6"), ("tetra", "tetra10"))

# Integer cell fields that hold materials where a format has no tags, best first, in lower case.
TAG_FIELDS = (
    *("planish:tags", "gmsh:physical", "medit:ref", "mat_id", "materialid", "materialids", "material_id"),
    *("material", "cellentityids", "cell_tags", "su2:tag", "ugrid:ref", "tetgen:ref", "nastran:ref"),
    *("avsucd:material", "netgen:index", "attribute", "region", "regionid", "subdomains", "elementblockids"),
)
ENTITY, RIDGE, SETS = LABEL_FIELDS = ("gmsh:geometrical", "medit:ridge", "abaqus:sets")

NODE_SETS = "abaqus:node_sets"

_POLY_LINE, _POLYGON = 4, 7
_BY_CODE = {kind.vtk: name for name, kind in KINDS.items() if kind.vtk not in (0, _POLYGON)}
# General types at the size of a fixed one: poly-vertex, poly-line, polygon and the Lagrange cells.
_BY_CODE_AND_SIZE = {
    **{(2, 1): "vertex", (_POLY_LINE, 2): "line", (_POLYGON, 3): "triangle", (_POLYGON, 4): "quad"},
    **{(68, 2): "line", (68, 3): "line3", (69, 3): "triangle", (69, 6): "triangle6"},
    **{(70, 4): "quad", (71, 4): "tetra", (71, 10): "tetra10", (72, 8): "hexahedron"},
    **{(_POLYGON, kind.size): name for name, kind in KINDS.items() if kind.vtk == _POLYGON},
}
_DLPACK_CPU = 1
_PARTS = (
    ("cells", "tags", "cell_data", "mid_nodes"),
    ("facets", "facet_tags", "facet_data", "facet_mid_nodes"),
    ("edges", "edge_tags", "edge_data", "edge_mid_nodes"),
)


def dimension_of(block: Block) -> int:
    return KINDS[block.kind].dimension


def vtk_kind(code: int, size: int, cell: int) -> str:
    kind = _BY_CODE.get(code) or _BY_CODE_AND_SIZE.get((code, size))
    if kind is None or KINDS[kind].size != size:
        raise PlanishError(f"cell {cell}: VTK type {code} with {size} vertices is not supported")
    return kind


def vtk_order(kind: str, vertices: np.ndarray) -> np.ndarray:
    """From our order of vertices to VTK's, or back: its prism is the mirror image of ours."""
    return vertices[:, [0, 2, 1, 3, 5, 4]] if kind == "wedge" else vertices


def download(value: Any) -> Any:
    """An array of any library, or a dict of them, in NumPy. Anything else is returned as it is."""
    if isinstance(value, dict):
        return {key: download(rows) for key, rows in value.items()}
    if isinstance(value, np.ndarray) or not hasattr(value, "shape"):
        return value
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CPU:
        return np.from_dlpack(value)
    return import_module("planish.memory").asarray(value).download()


def on_host(mesh: Mesh) -> Mesh:
    """The mesh in NumPy arrays, checked again in case its attributes were reassigned."""
    return Mesh(**{field.name: download(getattr(mesh, field.name)) for field in dataclasses.fields(mesh)})


def vertex_numbers(numbers: np.ndarray, count: int, what: str, first: int = 0) -> np.ndarray:
    """Rows of vertex numbers counted from `first`, range-checked and then counted from 0."""
    if count >= 2**31:
        raise PlanishError(f"{count} vertices are too many; the limit is 2,147,483,647")
    if numbers.dtype.kind not in "iu":
        raise PlanishError(f"the vertex numbers of each {what} must be integers, not {numbers.dtype}")
    if numbers.size and (numbers.min() < first or numbers.max() >= count + first):
        place = np.argwhere((numbers < first) | (numbers >= count + first))[0]
        raise PlanishError(
            f"{what} {place[0] + first} uses vertex {numbers[tuple(place)]}, "
            f"but the vertices are numbered {first} to {count + first - 1}"
        )
    if first:
        return np.subtract(numbers, first, dtype=np.int32, casting="unsafe")
    return np.require(numbers, np.int32, ["C", "W", "A"])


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


def from_blocks(points: np.ndarray, blocks: Iterable[Block], **attributes: Any) -> Mesh:
    """Sort listed elements into cells, facets, edges, corners and the rest, and check their numbers."""
    with np.errstate(invalid="ignore"):
        points = np.require(points, np.float64, ["C", "W", "A"])
    if not np.isfinite(points).all():
        vertex = np.argwhere(~np.isfinite(points))[0, 0]
        raise PlanishError(f"vertex {vertex} (counted from 0) is not finite: {points[vertex].tolist()}")
    kinds = {
        kind: block._replace(vertices=vertex_numbers(block.vertices, len(points), kind))
        for kind, block in merge_kinds(blocks).items()
    }
    top = max([2, *map(dimension_of, kinds.values())])
    orders = [kind for kind in SIMPLICES[top] if kind in kinds]
    if len(orders) != 1:
        found = ", ".join(f"{len(block.vertices)} {kind}" for kind, block in kinds.items()) or "no elements"
        wanted = "tetrahedra" if top == 3 else "triangles or tetrahedra"
        raise PlanishError(f"planish needs {wanted}, all of one order, but found {found}")
    labels = [name for name in LABEL_FIELDS if _divides(name, kinds.values(), kinds[orders[0]])]
    for dimension, (part, tags, data, mid_nodes) in zip(range(top, 0, -1), _PARTS, strict=False):
        if kind := next((kind for kind in SIMPLICES[dimension] if kind in kinds), ""):
            block = kinds.pop(kind)
            attributes[part] = np.ascontiguousarray(block.vertices[:, : dimension + 1])
            attributes[tags], attributes[data] = block.tags, block.data
            if kind == SIMPLICES[dimension][1]:
                attributes[mid_nodes] = block.vertices[:, dimension + 1 :].copy()
    if corners := kinds.pop("vertex", None):
        attributes.update(corners=corners.vertices[:, 0], corner_tags=corners.tags, corner_data=corners.data)
    return Mesh(points, blocks=tuple(kinds.values()), labels=tuple(labels), **attributes)


def _divides(name: str, blocks: Iterable[Block], cells: Block) -> bool:
    """Whether a field marks parts of the mesh. Some exporters merely number the cells in it."""
    found = [block.data[name] for block in blocks if name in block.data]
    if not found or any(rows.dtype.kind not in "iu" or rows.ndim != 1 for rows in found):
        return False
    sample = cells.data.get(name, found[0][:0])[:1000]
    return len(sample) < 16 or len(set(sample.tolist())) < len(sample)


def to_blocks(mesh: Mesh) -> list[Block]:
    """Every element of a host mesh, one block to a kind, cells first."""
    top = mesh.cells.shape[1] - 1
    blocks = []
    for dimension, names in zip((top, top - 1, 1), _PARTS, strict=True):
        vertices, tags, data, mid_nodes = (getattr(mesh, name) for name in names)
        if vertices is not None:
            vertices = vertices if mid_nodes is None else np.hstack([vertices, mid_nodes])
            blocks.append(Block(SIMPLICES[dimension][mid_nodes is not None], vertices, tags, data))
    if mesh.corners is not None:
        blocks.append(Block("vertex", mesh.corners[:, None], mesh.corner_tags, mesh.corner_data))
    return sorted(merge_kinds([*blocks, *mesh.blocks]).values(), key=dimension_of, reverse=True)


def group_vertices(mesh: Mesh, blocks: Sequence[Block], groups: Iterable[Group]) -> np.ndarray:
    held = np.zeros(len(mesh.points), bool)
    for group in groups:
        for block in blocks:
            if dimension_of(block) == group.dimension:
                held[block.vertices[group.holds(block)]] = True
        if group.nodal and group.dimension == 0 and group.label in mesh.point_data:
            # A new vertex copies the label of a neighbour, so only those that never move can be trusted.
            for fixed in (mesh.pinned, mesh.required):
                if fixed is not None:
                    held[fixed[np.isin(mesh.point_data[group.label][fixed], group.values)]] = True
    return np.flatnonzero(held).astype(np.int32)


def tag_field(blocks: Sequence[Block]) -> str | None:
    """The name of the cell field that holds materials, if there is a usual one."""
    names = {
        name.lower(): name
        for block in blocks
        for name, rows in block.data.items()
        if rows.dtype.kind in "iu" and rows.size == len(rows)
    }
    return next((names[name] for name in TAG_FIELDS if name in names), None)


def tags_from_field(blocks: Sequence[Block], name: str | None) -> list[Block]:
    if name is None:
        return list(blocks)
    tags = [compact(rows.reshape(-1)) for rows in column(blocks, name)]
    return [block._replace(tags=rows) for block, rows in zip(blocks, tags, strict=True)]


def tags_to_field(blocks: Sequence[Block], name: str = "MaterialID") -> list[Block]:
    """Blocks in which `tag_field` finds the tags. No field is overwritten."""
    if all(block.tags is None for block in blocks):
        return list(blocks)
    tags, present = column(blocks, None), tag_field(blocks)
    if present and all(
        np.array_equal(block.data[present].reshape(-1), rows)
        for block, rows in zip(blocks, tags, strict=True)
        if present in block.data
    ):
        name = present
    elif present or name in field_names(blocks):
        name = TAG_FIELDS[0]
    return [
        block if name == present != TAG_FIELDS[0] and name in block.data else with_field(block, name, rows)
        for block, rows in zip(blocks, tags, strict=True)
    ]


def with_field(block: Block, name: str, rows: np.ndarray) -> Block:
    return block._replace(data={**block.data, name: rows})


def compact(values: np.ndarray) -> np.ndarray:
    """A copy of integers, in 32 bits where they fit."""
    fits = not values.size or (values.min() >= -(2**31) and values.max() < 2**31)
    return values.astype(np.int32 if fits else np.int64)


def groups_from_field_data(field_data: dict[str, Any]) -> tuple[Group, ...]:
    """Names stored the way meshio stores them: each as an array of its tag and dimension."""
    pairs = {name: np.ravel(value) for name, value in field_data.items() if isinstance(value, np.ndarray)}
    return tuple(
        Group(name, int(pair[1]), int(pair[0]))
        for name, pair in pairs.items()
        if pair.shape == (2,) and pair.dtype.kind in "iu" and 0 <= pair[1] <= 3
    )


def groups_to_field_data(groups: Iterable[Group]) -> dict[str, np.ndarray]:
    return {group.name: np.array([group.tag, group.dimension]) for group in groups if group.name}


def with_z(points: np.ndarray) -> np.ndarray:
    return points if points.shape[1] == 3 else np.column_stack([points, np.zeros(len(points), points.dtype)])


def flat_rows(rows: np.ndarray) -> np.ndarray:
    """A field as files hold it: tensors row by row, truth values as bytes."""
    rows = rows.view(np.uint8) if rows.dtype == bool else rows
    return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows


class Memberships:
    """Overlapping sets as one integer for each member, which new elements can inherit.

    Members get the same integer if they have the same origin, such as an element type, and the same sets.
    """

    def __init__(self, origins: np.ndarray, origin_count: int) -> None:
        self.values = origins.astype(np.int32)
        self.origins = list(range(origin_count))
        self.sets: list[tuple[Group, ...]] = [()] * origin_count
        self.added: list[Group] = []

    def extend(self, count: int, origin: int) -> np.ndarray:
        """The rows of some new members."""
        self.values = np.concatenate([self.values, np.full(count, origin, np.int32)])
        return np.arange(len(self.values) - count, len(self.values))

    def add(self, group: Group, rows: np.ndarray) -> None:
        before, which = np.unique(self.values[rows], return_inverse=True)
        self.values[rows] = len(self.sets) + which
        self.sets += [(*self.sets[value], group) for value in before]
        self.origins += [self.origins[value] for value in before]
        self.added.append(group)

    def apply(
        self, blocks: Sequence[tuple[Block, np.ndarray]], label: str
    ) -> tuple[list[Block], list[Group]]:
        """Tag and label blocks, given with their rows. An element's tag is that of its first set."""
        top = max(dimension_of(block) for block, _ in blocks)
        found: dict[Group, set[int]] = {}
        labelled = []
        for block, rows in blocks:
            values, dimension = self.values[rows], dimension_of(block)
            tags = np.zeros(len(self.sets), np.int32)
            for value in np.flatnonzero(np.bincount(values)).tolist():
                groups = self.sets[value]
                tags[value] = next((g.tag for g in groups if not g.nodal or dimension < top), 0)
                for group in groups:
                    others = found.setdefault(group._replace(dimension=dimension), set())
                    others.update([value] * int(group.tag != tags[value]))
            labelled.append(
                with_field(block._replace(tags=tags[values] if tags.any() else None), label, values)
            )
        return labelled, [
            g._replace(label=label, values=tuple(sorted(v))) if v else g for g, v in found.items()
        ]

    def vertex_groups(self) -> list[Group]:
        found: dict[Group, list[int]] = {group: [] for group in self.added}
        for value in np.unique(self.values).tolist():
            for group in self.sets[value]:
                found[group].append(value)
        return [group._replace(label=NODE_SETS, values=tuple(values)) for group, values in found.items()]


def from_meshio(other: Any) -> Mesh:
    """A mesh from an object with `points`, `cells` and the other attributes of a meshio or meshlane mesh."""
    points = np.array(other.points, np.float64)
    cell_data = getattr(other, "cell_data", None) or {}
    blocks = []
    for index, run in enumerate(other.cells.items() if isinstance(other.cells, dict) else other.cells):
        kind, vertices = run if isinstance(run, tuple) else (run.type, run.data)
        if kind.startswith("polygon") and len(vertices):
            kind = {3: "triangle", 4: "quad"}.get(len(vertices[0]), f"polygon{len(vertices[0])}")
        if kind not in KINDS or (isinstance(vertices, list) and len(set(map(len, vertices))) > 1):
            raise PlanishError(f"elements of type {kind} are not supported")
        data = {name: np.array(runs[index]) for name, runs in cell_data.items() if runs[index] is not None}
        blocks.append(Block(kind, np.array(vertices), None, data))
    blocks = tags_from_field(blocks, name := tag_field(blocks))
    groups = list(groups_from_field_data(getattr(other, "field_data", None) or {})) if name else []
    point_data = {key: np.array(rows) for key, rows in (getattr(other, "point_data", None) or {}).items()}
    point_data.pop("gmsh:dim_tags", None)  # derived anew from the elements
    known = {group.name for group in groups} | {"gmsh:bounding_entities"}
    cell_sets = {
        key: runs for key, runs in (getattr(other, "cell_sets", None) or {}).items() if key not in known
    }
    if cell_sets and blocks:
        blocks, more = _with_sets(blocks, cell_sets)
        groups += more
    attributes: dict[str, Any] = {}
    if point_sets := getattr(other, "point_sets", None):
        members = Memberships(np.zeros(len(points), np.int32), 1)
        for tag, (key, rows) in enumerate(point_sets.items(), 1 + max([0, *(g.tag for g in groups)])):
            members.add(Group(key, 0, tag, nodal=True), vertex_numbers(np.array(rows, int), len(points), key))
        point_data[NODE_SETS], attributes["required"] = members.values, np.flatnonzero(members.values)
        groups += members.vertex_groups()
    if links := getattr(other, "gmsh_periodic", None):
        pairs = np.concatenate([np.array(link[3], int).reshape(-1, 2) for link in links])
        attributes["periodic"] = vertex_numbers(np.unique(pairs, axis=0), len(points), "periodic pair")
    return from_blocks(points, blocks, point_data=point_data, groups=tuple(groups), **attributes)


def _with_sets(blocks: list[Block], cell_sets: dict[str, Any]) -> tuple[list[Block], list[Group]]:
    """Sets give the tags, unless there are tags already: then they are all overlapping groups."""
    bounds = np.cumsum([0, *(len(block.vertices) for block in blocks)])
    spans = [np.arange(start, end) for start, end in itertools.pairwise(bounds)]
    members = Memberships(np.zeros(bounds[-1], np.int32), 1)
    tagged = blocks[0].tags is not None
    if tagged:
        members.add(Group("", 0, 0), joined(spans))
    first = 1 + max(int(tags.max(initial=0)) for tags in column(blocks, None))
    for tag, (name, runs) in enumerate(cell_sets.items(), first):
        rows = [span[np.array(run, int)] for span, run in zip(spans, runs, strict=False) if run is not None]
        members.add(Group(name, 0, tag), joined([spans[0][:0], *rows]))
    labelled, groups = members.apply(list(zip(blocks, spans, strict=True)), SETS)
    if tagged:
        labelled = [new._replace(tags=old.tags) for new, old in zip(labelled, blocks, strict=True)]
    return labelled, [group for group in groups if group.tag]


def to_meshio(mesh: Mesh, factory: Any = None, tag_name: str = "MaterialID") -> Any:
    """A `meshlane.Mesh`, or what `factory`, such as `meshio.Mesh`, makes of the same arguments."""
    mesh = on_host(mesh)
    blocks = tags_to_field(to_blocks(mesh), tag_name)
    cell_sets: dict[str, list[np.ndarray]] = {}
    point_sets = {}
    for name in mesh.names:
        groups = [group for group in mesh.groups if group.name == name]
        if nodal := [group for group in groups if group.nodal]:
            point_sets[name] = group_vertices(mesh, blocks, nodal)
        if plain := [group for group in groups if not group.nodal]:
            cell_sets[name] = [
                np.flatnonzero(np.any([g.holds(b) & (g.dimension == dimension_of(b)) for g in plain], axis=0))
                for b in blocks
            ]
    return (factory or import_module("meshlane").Mesh)(
        mesh.points,
        [("polygon" if KINDS[b.kind].vtk == _POLYGON else b.kind, b.vertices) for b in blocks],
        point_data={name: flat_rows(rows) for name, rows in mesh.point_data.items()},
        cell_data={name: list(map(flat_rows, column(blocks, name))) for name in field_names(blocks)},
        field_data=groups_to_field_data(g for g in mesh.groups if not g.nodal and not g.values),
        point_sets=point_sets,
        cell_sets=cell_sets,
    )


def from_pyvista(grid: Any) -> Mesh:
    """A mesh from a PyVista `UnstructuredGrid`, or from a data set that can be cast to one."""
    if not hasattr(grid, "celltypes"):
        grid = grid.cast_to_unstructured_grid()
    values = np.asarray(grid.cell_connectivity)
    offsets = np.asarray(grid.cell_offsets if hasattr(grid, "cell_offsets") else grid.offset)
    codes, sizes = np.asarray(grid.celltypes).astype(np.int64), np.diff(offsets)

    def fields(data: Any) -> dict[str, np.ndarray]:
        return {name: rows for name in data if (rows := np.array(data[name])).dtype.kind in "biuf"}

    cell_data, keys, blocks = fields(grid.cell_data), codes * 2**32 + sizes, []
    for first in np.sort(np.unique(keys, return_index=True)[1]):
        kind, rows = (
            vtk_kind(int(codes[first]), int(sizes[first]), first),
            np.flatnonzero(keys == keys[first]),
        )
        vertices = vtk_order(kind, values[offsets[rows, None] + np.arange(sizes[first])])
        blocks.append(Block(kind, vertices, None, {name: data[rows] for name, data in cell_data.items()}))
    blocks = tags_from_field(blocks, name := tag_field(blocks))
    groups = groups_from_field_data(fields(grid.field_data)) if name else ()
    return from_blocks(
        np.array(grid.points, np.float64), blocks, point_data=fields(grid.point_data), groups=groups
    )


def to_pyvista(mesh: Mesh) -> Any:
    """The mesh as a PyVista `UnstructuredGrid`, with its facets, edges and corners behind the cells."""
    try:
        pyvista = import_module("pyvista")
    except ImportError:
        raise PlanishError("making a PyVista grid needs PyVista: pip install pyvista") from None
    mesh = on_host(mesh)
    blocks = tags_to_field(to_blocks(mesh))
    tables = [vtk_order(block.kind, block.vertices) for block in blocks]
    cells = [np.insert(table.astype(np.int64), 0, table.shape[1], axis=1).ravel() for table in tables]
    codes = [np.full(len(block.vertices), KINDS[block.kind].vtk, np.uint8) for block in blocks]
    grid = pyvista.UnstructuredGrid(joined(cells), joined(codes), with_z(mesh.points).copy())
    for name, rows in mesh.point_data.items():
        grid.point_data[name] = flat_rows(rows).copy()
    for name in field_names(blocks):
        grid.cell_data[name] = flat_rows(np.concatenate(column(blocks, name)))
    for name, pair in groups_to_field_data(mesh.groups).items():
        grid.field_data[name] = pair
    return grid
