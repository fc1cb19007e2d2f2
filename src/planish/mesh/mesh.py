"""The mesh as users hold it: plain arrays, numbered from 0."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, NamedTuple, cast

import numpy as np

from planish.errors import PlanishError
from planish.mesh import convert, curved, simplices
from planish.mesh.blocks import (
    PARTS,
    SIMPLICES,
    Block,
    checked_points,
    dimension_of,
    first_order,
    merge_kinds,
    sort_elements,
    vertex_numbers,
)
from planish.mesh.cell_numbers import are_named, numbered_on
from planish.mesh.members import Members, ascending, by_name, held_vertices
from planish.mesh.order import with_order
from planish.mesh.pairing import pair_markers, with_more_pairs
from planish.mesh.tagging import groups_to_field_data

# A NumPy array, or a device array from CuPy, PyTorch, JAX or planish.memory.
AnyArray = Any


class Group(NamedTuple):
    """A physical group, marker or set: the elements of `dimension` that carry `tag`.

    An element has one tag but may lie in several groups, so a group also holds the elements whose
    integer field `label` has one of `values`. A `nodal` group stands for the vertices of its elements;
    in dimension 0 its label is a vertex field.
    """

    name: str
    dimension: int
    tag: int
    label: str | None = None
    values: tuple[int, ...] = ()
    nodal: bool = False


@dataclass(eq=False, repr=False)
class Mesh:
    """Triangles or tetrahedra, with their fields and their tagged parts.

    Attributes:
        points: (n, 2|3) coordinates.
        cells: (m, 3|4) vertices of each triangle or tetrahedron, in either orientation. There are none if
            all cells are in `blocks`.
        point_data, cell_data: fields with one row per vertex or per cell.
        tags: the material of each cell.
        facets: listed edges of a triangle mesh or faces of a tetrahedral one, on the boundary or inside.
            The boundary need not be listed.
        edges: (e, 2) listed edges of a tetrahedral mesh. Vertices stay on them.
        corners: tagged points. They never move and are never removed.
        facet_tags, edge_tags, corner_tags: one integer for each of those.
        facet_data, edge_data, corner_data: fields with one row for each of those.
        labels: names of integer fields in `cell_data`, `facet_data` and `edge_data` whose borders are
            kept as those of tags are.
        level_sets: vertex fields that are carried as level sets, each with its level. `cut` enters its own.
        groups: the names of tags, and groups that overlap.
        pinned: other vertices that never move and are never removed.
        required: vertices of what must come back as it is. They are pinned, and each edge, facet or cell
            that has only such vertices is kept too.
        periodic: (p, 2) pairs of a vertex and the vertex that it is the image of.
        mid_nodes: (m, 3|6) for second-order cells, the nodes on the edges 01, 12, 20, 03, 13, 23.
        facet_mid_nodes, edge_mid_nodes: the same for second-order facets and edges.
        blocks: elements of other types. Their vertices count as required.
        source: how the file that the mesh came from was laid out, for `write`.
        summary: how the verb that made this mesh ended.
        model: the geometry that the verb kept to. The next verb takes it up, unless the boundary has changed.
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
    corner_data: dict[str, AnyArray] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    level_sets: dict[str, float] = field(default_factory=dict)
    groups: tuple[Group, ...] = ()
    pinned: AnyArray | None = None
    required: AnyArray | None = None
    periodic: AnyArray | None = None
    mid_nodes: AnyArray | None = None
    facet_mid_nodes: AnyArray | None = None
    edge_mid_nodes: AnyArray | None = None
    blocks: tuple[Block, ...] = ()
    source: Any = None
    summary: Any = None
    model: Any = None

    def __post_init__(self) -> None:
        self.points = _array("points", self.points)
        if isinstance(self.points, np.ndarray) and _is_integer(self.points):
            self.points = self.points.astype(np.float64)
        if len(self.points.shape) != 2 or self.points.shape[1] not in (2, 3):
            raise PlanishError(f"points must have shape (n, 2) or (n, 3), not {tuple(self.points.shape)}")
        if getattr(self.points.dtype, "kind", "") != "f" and "float" not in str(self.points.dtype):
            raise PlanishError(f"points must be floating-point numbers, not {self.points.dtype}")
        self.cells = _array("cells", self.cells)
        if len(self.cells.shape) != 2 or self.cells.shape[1] not in (3, 4):
            raise PlanishError(f"cells must have shape (m, 3) or (m, 4), not {tuple(self.cells.shape)}")
        size = self.cells.shape[1]
        if size == 4 and self.points.shape[1] == 2:
            raise PlanishError("cells of 4 vertices are tetrahedra, so points must have shape (n, 3)")
        self._check_integers("cells", (size,))
        self._check_integers("facets", (size - 1,))
        self._check_integers("edges", (2,))
        self._check_integers("periodic", (2,))
        for name in ("corners", "pinned", "required"):
            self._check_integers(name, ())
        self._check_integers("tags", (), "cells")
        self._check_integers("mid_nodes", (6 if size == 4 else 3,), "cells")
        self._check_integers("facet_mid_nodes", (3 if size == 4 else 1,), "facets")
        self._check_integers("edge_mid_nodes", (1,), "edges")
        for part in ("facet", "edge", "corner"):
            self._check_integers(f"{part}_tags", (), f"{part}s")
        for part in ("point", "cell", "facet", "edge", "corner"):
            self._check_fields(f"{part}_data", f"{part}s")
        self.labels = (self.labels,) if isinstance(self.labels, str) else tuple(self.labels or ())
        self.groups = tuple(Group(*group) for group in self.groups or ())
        self.blocks = tuple(self.blocks or ())

    def _count(self, name: str) -> int:
        array = getattr(self, name)
        return 0 if array is None else array.shape[0]

    def _check_integers(self, name: str, row: tuple[int, ...], owner: str | None = None) -> None:
        if getattr(self, name) is None:
            return
        array = _array(name, getattr(self, name))
        if isinstance(array, np.ndarray) and array.size == 0:
            array = np.empty((0, *row), np.int32)
        shape = tuple(array.shape)
        if not shape or shape[1:] != row or (owner and shape[0] != self._count(owner)):
            wanted = str((self._count(owner) if owner else "k", *row)).replace("'", "")
            reason = f" to match {owner}" if owner else ""
            raise PlanishError(f"{name} must have shape {wanted}{reason}, not {shape}")
        if not _is_integer(array):
            raise PlanishError(f"{name} must hold integers, not {array.dtype}")
        setattr(self, name, array)

    def _check_fields(self, name: str, owner: str) -> None:
        data = {key: _array(f"{name}[{key!r}]", rows) for key, rows in (getattr(self, name) or {}).items()}
        for key, rows in data.items():
            if tuple(rows.shape[:1]) != (self._count(owner),):
                raise PlanishError(
                    f"{name}[{key!r}] must have one row for each of the {self._count(owner)} {owner}, "
                    f"but its shape is {tuple(rows.shape)}"
                )
        setattr(self, name, data)

    @property
    def names(self) -> dict[str, list[tuple[int, int]]]:
        """The (dimension, tag) pairs that go by each name."""
        return {name: [(g.dimension, g.tag) for g in own] for name, own in by_name(self.groups).items()}

    def vertices_of(self, name: str) -> np.ndarray:
        """The vertices of every element in the groups, markers or sets called `name`."""
        if name not in self.names:
            known = ", ".join(map(repr, self.names)) or "none"
            raise PlanishError(f"the mesh has no group called {name!r}; its names are: {known}")
        mesh, groups = host_mesh(self), [group for group in self.groups if group.name == name]
        return group_vertices(mesh, to_blocks(mesh), groups)

    def with_periodic(self, a: int | str, b: int | str) -> "Mesh":
        """A mesh in which the boundary `b` is a periodic image of `a`. It shares this one's other arrays.

        Each is a tag of facets or the name of a group. Their vertices must match under a translation or a
        rotation, which is found from them. The pairs are added to those in `periodic`.
        """
        mesh = host_mesh(self)
        pairs = pair_markers(mesh.points, to_blocks(mesh), mesh.groups, a, b)
        return replace(self, periodic=with_more_pairs(mesh.periodic, pairs))

    def to_simplices(self) -> "Mesh":
        """A conforming mesh in which quads are cut into triangles, and solid cells into tetrahedra.

        Pieces have the tags and fields of their element, and follow the simplices that were there. Vertices
        keep their numbers. A cell that cannot be cut from its corners gets a new vertex at its centre.
        Second-order cells give second-order pieces.
        """
        if not any(first_order(block.kind) in simplices.CUT and len(block.vertices) for block in self.blocks):
            return replace(self)
        mesh, count = host_mesh(self), len(self.points)
        points = checked_points(mesh.points)
        blocks = [b._replace(vertices=vertex_numbers(b.vertices, count, b.kind)) for b in to_blocks(mesh)]
        if any(first_order(block.kind) != block.kind for block in blocks if dimension_of(block) > 1):
            return cast(Mesh, curved.with_nodes_of(blocks, curved.as_corners(mesh).to_simplices()))
        pairs = None if mesh.periodic is None else vertex_numbers(mesh.periodic, count, "periodic pair")
        pieces, around = simplices.cut(points, blocks, pairs)
        if not are_named(mesh.groups, mesh.cells.shape[1] - 1):
            pieces = numbered_on(blocks, pieces, mesh.labels)
        parts = sort_elements(simplices.with_centres(points, around), pieces)
        parts["labels"] = mesh.labels
        point_data = {name: simplices.with_centres(rows, around) for name, rows in mesh.point_data.items()}
        result = replace(mesh, **parts, point_data=point_data, summary=None, model=None)
        result.source = mesh.source and mesh.source.after_cutting(mesh, result)
        return result

    def with_order(self, order: int) -> "Mesh":
        """A mesh in NumPy arrays with mid-side nodes (2) or without (1). Fields, groups and pairs follow.

        New nodes come last, and lie on straight edges; `improve` and `adapt` put them on the geometry.
        """
        return cast(Mesh, with_order(host_mesh(self), order))

    @staticmethod
    def from_meshio(other: Any) -> "Mesh":
        """A copy of a meshio or meshlane mesh, or of any object with the same attributes."""
        return Mesh(**convert.from_meshio(other))

    @staticmethod
    def from_pyvista(grid: Any) -> "Mesh":
        return Mesh(**convert.from_pyvista(grid))

    def to_meshio(self, factory: Any = None) -> Any:
        """A `meshlane.Mesh` that shares this mesh's arrays, or a `meshio.Mesh` if that is the `factory`."""
        mesh = host_mesh(self)
        return to_meshio(mesh, to_blocks(mesh), factory)

    def to_pyvista(self) -> Any:
        mesh = host_mesh(self)
        return convert.to_pyvista(mesh.points, to_blocks(mesh), mesh.point_data, mesh.groups)

    def __repr__(self) -> str:
        kind = "tetrahedra" if self.cells.shape[1] == 4 else "triangles"
        order = "" if self.mid_nodes is None else "second-order "
        parts = [f"{self._count('points')} points in {self.points.shape[1]}D"]
        parts.append(f"{self._count('cells')} {order}{kind}")
        parts += [f"{len(block.vertices)} {block.kind}" for block in self.blocks]
        counts = {name: self._count(name) for name in ("facets", "edges", "corners")}
        parts += [f"{count} {name}" for name, count in counts.items() if count]
        if self._count("periodic"):
            parts.append(f"{self._count('periodic')} periodic pairs")
        for name in ("point_data", "cell_data", "names"):
            if keys := list(getattr(self, name)):
                parts.append(f"{name}={keys}")
        return f"<Mesh: {', '.join(parts)}>"


def host_arrays(value: Any) -> Any:
    """An array of any library, or a dict of them, in NumPy. Anything else is returned as it is."""
    if isinstance(value, dict):
        return {key: host_arrays(rows) for key, rows in value.items()}
    if isinstance(value, np.ndarray) or not hasattr(value, "shape"):
        return value
    from planish.mesh.exchange import on_host  # brings the device layers, which files do not need

    return on_host(value)


def host_mesh(mesh: Mesh) -> Mesh:
    """The mesh in NumPy arrays, checked again in case its attributes were reassigned."""
    return Mesh(**{field.name: host_arrays(getattr(mesh, field.name)) for field in fields(mesh)})


def from_blocks(points: np.ndarray, blocks: Iterable[Block], **attributes: Any) -> Mesh:
    return Mesh(**sort_elements(points, blocks), **attributes)


def to_blocks(mesh: Mesh) -> list[Block]:
    """Every element of a host mesh, one block to a kind, cells first."""
    top = mesh.cells.shape[1] - 1
    blocks = []
    for dimension, names in zip((top, top - 1, 1), PARTS, strict=True):
        vertices, tags, data, mid_nodes = (getattr(mesh, name) for name in names)
        if vertices is not None:
            vertices = vertices if mid_nodes is None else np.hstack([vertices, mid_nodes])
            blocks.append(Block(SIMPLICES[dimension][mid_nodes is not None], vertices, tags, data))
    if mesh.corners is not None:
        blocks.append(Block("vertex", mesh.corners[:, None], mesh.corner_tags, mesh.corner_data))
    return sorted(merge_kinds([*blocks, *mesh.blocks]).values(), key=dimension_of, reverse=True)


def _members(mesh: Mesh, blocks: Sequence[Block]) -> Members:
    return Members([*blocks, held_vertices(mesh.point_data, mesh.pinned, mesh.required)])


def group_vertices(mesh: Mesh, blocks: Sequence[Block], groups: Iterable[Group]) -> np.ndarray:
    return _members(mesh, blocks).vertices(groups, len(mesh.points))


def to_meshio(mesh: Mesh, blocks: list[Block], factory: Any = None, tag_name: str = "MaterialID") -> Any:
    """A host mesh with these elements as a meshio-style object, with a set for each name of a group."""
    point_sets, cell_sets, members = {}, {}, _members(mesh, blocks)
    for name, groups in by_name(mesh.groups).items():
        if nodal := [group for group in groups if group.nodal]:
            point_sets[name] = members.vertices(nodal, len(mesh.points))
        if plain := [group for group in groups if not group.nodal]:
            found = [pair for group in plain for pair in members.of(group)]
            cell_sets[name] = [
                ascending((rows for owner, rows in found if owner == number), len(block.vertices))
                for number, block in enumerate(blocks)
            ]
    field_data = groups_to_field_data(g for g in mesh.groups if not g.nodal and not g.values)
    names = {"field_data": field_data, "point_sets": point_sets, "cell_sets": cell_sets}
    return convert.to_meshio(mesh.points, blocks, mesh.point_data, tag_name, factory, **names)


def _array(name: str, value: Any) -> AnyArray:
    if hasattr(value, "shape"):
        return value
    try:
        return np.asarray(value)
    except ValueError:
        raise PlanishError(f"{name} must be an array, but its rows differ in length") from None


def _is_integer(array: AnyArray) -> bool:
    # The array libraries share no dtype class, but they all spell "int32" and "uint8" alike.
    return array.dtype.kind in "iu" if isinstance(array, np.ndarray) else "int" in str(array.dtype)
