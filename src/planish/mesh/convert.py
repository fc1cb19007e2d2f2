"""A mesh to and from meshio-style objects and PyVista grids."""

import itertools
from importlib import import_module
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.blocks import (
    KINDS,
    NODE_SETS,
    POLYGON,
    SETS,
    column,
    dimension_of,
    field_names,
    flat_rows,
    from_blocks,
    group_vertices,
    joined,
    on_host,
    to_blocks,
    vertex_numbers,
    vtk_kind,
    with_z,
)
from planish.mesh.mesh import Block, Group, Mesh
from planish.mesh.prisms import mirrored, orient_prisms
from planish.mesh.tagging import (
    Memberships,
    groups_from_field_data,
    groups_to_field_data,
    tag_field,
    tags_from_field,
    tags_to_field,
)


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
        [("polygon" if KINDS[b.kind].vtk == POLYGON else b.kind, b.vertices) for b in blocks],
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
        vertices = values[offsets[rows, None] + np.arange(sizes[first])]
        blocks.append(Block(kind, vertices, None, {name: data[rows] for name, data in cell_data.items()}))
    blocks = tags_from_field(blocks, name := tag_field(blocks))
    groups = groups_from_field_data(fields(grid.field_data)) if name else ()
    mesh = from_blocks(
        np.array(grid.points, np.float64), blocks, point_data=fields(grid.point_data), groups=groups
    )
    orient_prisms(mesh)
    return mesh


def to_pyvista(mesh: Mesh) -> Any:
    """The mesh as a PyVista `UnstructuredGrid`, with its facets, edges and corners behind the cells."""
    try:
        pyvista = import_module("pyvista")
    except ImportError:
        raise PlanishError("making a PyVista grid needs PyVista: pip install pyvista") from None
    mesh = on_host(mesh)
    blocks = tags_to_field(to_blocks(mesh))
    tables = [
        block.vertices for block in (blocks if pyvista.vtk_version_info >= (9, 7) else mirrored(blocks))
    ]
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
