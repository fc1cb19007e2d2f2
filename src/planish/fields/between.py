"""`planish.transfer`: fields from one mesh to any other of the same domain."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import dot, entry, sub, widen
from planish.compute.rows import as_type
from planish.domain.checks import checked_mesh
from planish.domain.input import InputMesh, load
from planish.domain.level_sets.finding import level_sets_of
from planish.domain.mid_nodes import MidNodes, lowest_at_edge
from planish.domain.options import TRANSFER_COST, Options
from planish.errors import PlanishError
from planish.fields.arrays import Fields
from planish.fields.cellwise import centres_of, read_cell_fields
from planish.fields.source import FOUND, IN_CELLS, ON_BOUNDARY, Places, Source, new_places
from planish.fields.vertex import lowest_element, read_fields
from planish.geometry.recovery.features import find_features
from planish.io.ids import holds_ids
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.mesh.parts import material_tags
from planish.numerics.quadratic import node_of
from planish.numerics.simplex import blend
from planish.numerics.vectors import EPSILON
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background, first_cell
from planish.topology.stars import Stars
from planish.topology.tree import corners_of

ON_THE_BOUNDARY = 64 * EPSILON  # of the distance from the origin


@dataclass(frozen=True)
class TransferSummary:
    """The notes name the cell fields whose integral changed, as it does where the domains differ."""

    device: str
    notes: list[str]


@kernel
def _aim_from_centres(vertex: int, stars: Stars, centres: Table, places: Places) -> None:
    """A walk from the centre of one of its own cells stays on the vertex's side of a crack."""
    places.elements[vertex] = centres[first_cell(stars, vertex, 0)]
    places.ancestor[vertex], places.states[vertex] = ABSENT, IN_CELLS


@kernel
def _aim_at_boundary(vertex: int, stars: Stars, places: Places) -> None:
    lowest = lowest_element(stars, vertex)
    on_boundary = lowest != ABSENT and not is_cell(stars.elements[lowest])
    places.ancestor[vertex], places.states[vertex] = ABSENT, ON_BOUNDARY if on_boundary else FOUND
    places.elements[vertex] = ABSENT


@kernel
def _aim_mid_nodes(
    cell: int, stars: Stars, mid_nodes: MidNodes, centres: Table, walls: int, places: Places
) -> None:
    """They have no stars, so this amends the aim of either kernel above: with `walls`, of the second."""
    nodes, owners = mid_nodes
    for i in range(len(nodes.cells[0])):
        for j in range(i):
            node, a, b = node_of(nodes, cell, i, j), entry(nodes.cells, cell, i), entry(nodes.cells, cell, j)
            if owners[node] == cell and not walls:
                places.elements[node] = centres[cell]
            elif owners[node] == cell and not is_cell(stars.elements[lowest_at_edge(stars, a, b)]):
                places.states[node] = ON_BOUNDARY


@kernel
def _move_onto_boundary(vertex: int, mesh: Background, on_boundary: Places, places: Places) -> None:
    """A vertex on a facet already stays where the walk put it, which knows the sides of a crack."""
    facet, point = widen(on_boundary.elements[vertex]), places.points[vertex]
    if facet != ABSENT:
        miss = sub(blend(corners_of(mesh, facet), on_boundary.weights[vertex]), point)
        if dot(miss, miss) > ON_THE_BOUNDARY * ON_THE_BOUNDARY * dot(point, point):
            places.elements[vertex], places.weights[vertex] = facet, on_boundary.weights[vertex]


def _chosen(source: Mesh, target: Mesh, names: Any, materials: str | None) -> list[Fields]:
    """The vertex and cell fields to transfer. Labels and ids describe the mesh that they are on."""
    both = source.point_data, source.cell_data
    if names is None:
        own = {("cell", name) for name in (*source.labels, *target.labels, materials)}
        return [
            {n: f for n, f in data.items() if (place, n) not in own and not holds_ids(source, place, n)}
            for place, data in zip(("point", "cell"), both, strict=True)
        ]
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if not any(name in data for data in both):
            known = ", ".join(map(repr, both[0] | both[1])) or "none"
            raise PlanishError(f"fields: there is no field {name!r}; the source has {known}")
    return [{name: data[name] for name in names if name in data} for data in both]


def _match_materials(old: InputMesh, new: InputMesh, materials: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A region for each old cell, and for each new cell an old one of its region.

    Regions are the materials if both meshes have the same ones, and else there is only one.
    """
    tags = [material_tags(input_mesh.mesh, materials) for input_mesh in (old, new)]
    if all(column is not None for column in (*tags, old.materials, new.materials)):
        known, firsts, regions = np.unique(on_host(tags[0]).ravel(), return_index=True, return_inverse=True)
        wanted, kinds = np.unique(on_host(tags[1]).ravel(), return_inverse=True)
        # Beside labels that are materials, the tags may still only number the cells.
        are_materials = len(known) < old.cell_count or len(np.unique(on_host(old.materials))) == len(known)
        if are_materials and np.array_equal(known, wanted):
            return regions.astype(np.int32), firsts.astype(np.int32)[kinds]
    return np.zeros(old.cell_count, np.int32), np.zeros(new.cell_count, np.int32)


def _locate_vertices(source: Source, target: InputMesh, centres: Places, same_walls: bool) -> Places:
    device, count = source.device, len(target.points)
    cells, mid_nodes = (0, None) if target.mesh.mid_nodes is None else (target.cell_count, target.mid_nodes)
    places = new_places(device, target.points, source.corners)
    device.run(_aim_from_centres, count, target.stars, centres.elements, places)
    if mid_nodes:
        device.run(_aim_mid_nodes, cells, target.stars, mid_nodes, centres.elements, 0, places)
    source.locate(places)
    if same_walls and source.element_count > source.cell_count:
        on_boundary = new_places(device, target.points, source.corners)
        device.run(_aim_at_boundary, count, target.stars, on_boundary)
        if mid_nodes:
            device.run(_aim_mid_nodes, cells, target.stars, mid_nodes, centres.elements, 1, on_boundary)
        source.search(on_boundary)
        device.run(_move_onto_boundary, count, source.mesh, on_boundary, places)
    return places


def transfer(
    source: Mesh,
    target: Mesh,
    fields: str | Sequence[str] | None = None,
    *,
    same_walls: bool = False,
    materials: str | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Mesh:
    """Return `target` with the vertex and cell fields of `source` added, in place of any of the same name.

    Vertex fields are interpolated in the source's order, floating-point cell fields are averaged over the
    exact overlaps, and integers are copied. What lies outside the source takes the nearest values. If both
    meshes have the same materials, a cell reads only from its own.

    Args:
        fields: the names of the fields to transfer; by default all but labels and ids.
        same_walls: the two meshes have the same boundary, though where it is curved its facets may differ.
            Each boundary vertex of the target then reads the nearest facet, so that no-slip stays zero.
        materials: an integer cell field of both meshes that names the materials, instead of the tags.
    """
    most = max(len(checked_mesh(mesh).cells) for mesh in (source, target))
    if any(len(block.vertices) for block in source.blocks):
        kinds = " and ".join(sorted({block.kind for block in source.blocks}))
        raise PlanishError(
            f"the source has {kinds} elements, in which fields cannot be read: split them first"
        )
    point_data, cell_data = _chosen(source, target, fields, materials)
    place = Options(device, threads).device_for(source, TRANSFER_COST, most)
    old, new = (find_features(load(place, mesh, materials), None).input for mesh in (source, target))
    shapes = [(input_mesh.dimension, input_mesh.space) for input_mesh in (old, new)]
    if shapes[0] != shapes[1]:
        kinds, others = (f"{d}D cells in {space}D space" for d, space in shapes)
        raise PlanishError(f"the source has {kinds} and the target {others}: they must be alike")

    regions, ancestor = map(place.borrow, _match_materials(old, new, materials))
    reader = Source(place, old.background, as_type(place, regions, np.int64), regions, level_sets_of(old))
    points, cells = new.points, new.cells
    centres = centres_of(place, points, cells, ancestor)
    reader.start_nearby(centres)
    reader.locate(centres)
    if point_data:
        places = _locate_vertices(reader, new, centres, same_walls)
        nodes = None if source.mid_nodes is None else old.mid_nodes.nodes
        point_data = read_fields(reader, places, None, point_data, nodes)
    cell_data, notes = read_cell_fields(reader, points, cells, centres, cell_data)
    level_sets = target.level_sets | {
        name: at for name, at in reader.level_sets.items() if name in point_data
    }
    point_data, cell_data = target.point_data | point_data, target.cell_data | cell_data
    summary = TransferSummary(place.description, notes)
    return dataclasses.replace(
        target, point_data=point_data, cell_data=cell_data, level_sets=level_sets, summary=summary
    )
