"""Floating-point fields under a motion: they stay in space, or ride with the vertices."""

import dataclasses
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, select
from planish.compute.primitives import widen
from planish.compute.rows import as_type, gather, scatter
from planish.domain.input import InputMesh
from planish.domain.level_sets.finding import level_sets_of
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.fields import Carried
from planish.fields.arrays import Fields, as_columns, from_columns, is_continuous
from planish.fields.between import transfer
from planish.fields.source import IN_CELLS, ON_BOUNDARY, Places, Source, new_places
from planish.fields.vertex import interpolated, lowest_element
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.motion.paths import set_flags
from planish.numerics.vectors import distance, norm
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import first_cell
from planish.topology.stars import Stars

SINGLE = 2.0**-23  # the rounding of a caller's float32 points, which moves no boundary


def rides(fields: str) -> bool:
    if fields not in ("stay", "ride"):
        raise PlanishError(f"fields must be 'stay' or 'ride', not {fields!r}")
    return fields == "ride"


def places_in(source: Source, points: Array) -> Places:
    """Of points that may be anywhere. One that is outside is put at the nearest place."""
    places = new_places(source.device, points, source.corners)
    places.ancestor.fill(ABSENT)
    places.states.fill(IN_CELLS)
    source.start_nearby(places)
    source.locate(places)
    return places


def continuous(fields: Fields) -> Fields:
    return {name: field for name, field in fields.items() if is_continuous(field)}


def with_rows(device: Device, fields: Fields, rows: np.ndarray, others: Fields, theirs: np.ndarray) -> Fields:
    """`fields`, with `others[name][theirs]` in these rows of each floating-point one."""
    written, read = as_type(device, rows, np.int32), as_type(device, theirs, np.int32)

    def merged(field: Any, other: Any) -> Any:
        columns = device.clone(as_columns(device, field))
        scatter(device, gather(device, as_columns(device, other), read), written, columns)
        return from_columns(device, columns, field)

    return fields | {
        name: merged(fields[name], other) for name, other in others.items() if name in continuous(fields)
    }


def without_continuous(mesh: Mesh) -> Mesh:
    point_data, cell_data = (
        {name: field for name, field in fields.items() if not is_continuous(field)}
        for fields in (mesh.point_data, mesh.cell_data)
    )
    return dataclasses.replace(mesh, point_data=point_data, cell_data=cell_data)


def read_in_space(
    device: Device, source: Mesh, target: Mesh, on_walls: np.ndarray, options: Options
) -> Carried:
    """The floating-point fields of `source`. Vertices `on_walls` read its boundary, so no-slip stays zero."""
    names = list(continuous(source.point_data)), list(continuous(source.cell_data))
    place = device.name if options.device == "auto" else options.device
    shared: dict[str, Any] = {"materials": options.materials, "device": place, "threads": options.threads}
    source = dataclasses.replace(source, blocks=())
    read = transfer(source, target, [*names[0], *names[1]], **shared)
    point_data = {name: read.point_data[name] for name in names[0]}
    if point_data and len(on_walls):
        walls = transfer(source, target, names[0], same_walls=True, **shared).point_data
        point_data = with_rows(device, point_data, on_walls, walls, on_walls)
    return Carried(point_data, {name: read.cell_data[name] for name in names[1]}, read.summary.notes)


@kernel
def mark_moved(
    vertex: int, before: Table, after: Table, classification: Table, rounding: float, flags: Table
) -> None:
    """Flag the vertices that have moved; with a classification, only those of the boundary."""
    if distance(before[vertex], after[vertex]) > rounding * norm(before[vertex]):
        if classification is None:
            flags[vertex] = 1
        else:
            flags[vertex] |= classification[vertex] < len(before[vertex])


@kernel
def _aim_in_space(i: int, vertices: Table, stars: Stars, displaced: Table, curved: Table, to: Places) -> None:
    """On a crack, a walk from one of its own cells stays on the vertex's side."""
    vertex, to.ancestor[i] = widen(vertices[i]), ABSENT
    lowest = lowest_element(stars, vertex)
    if lowest != ABSENT and not is_cell(stars.elements[lowest]):
        to.elements[i] = first_cell(stars, vertex, 0)
    to.states[i] = ON_BOUNDARY if curved[vertex] and not displaced[vertex] else IN_CELLS


class FieldsInSpace:
    """The `mesh` that a smoother's fields belong to, and the vertices that have left its boundary since.

    The others on a curved boundary have only slid, and so read that.
    """

    def __init__(self, mesh: InputMesh) -> None:
        self.mesh, self._displaced = mesh, mesh.device.zeros(mesh.vertex_count, np.uint8)

    def note(self, before: Array, after: Array, classification: Array) -> None:
        self.mesh.device.run(mark_moved, len(before), before, after, classification, SINGLE, self._displaced)

    def displace(self, vertices: Array) -> None:
        set_flags(self.mesh.device, self._displaced, vertices)

    def read_at(self, points: Array, geometry: GeometryModel, fields: Fields) -> Fields:
        """`fields` were read within each vertex's own material or face, which will do until those move."""
        mesh, device, given = self.mesh, self.mesh.device, continuous(self.mesh.mesh.point_data)
        if not given or mesh.is_surface or mesh.mesh.mid_nodes is not None:
            return fields
        if not len(select(device, self._displaced)):
            return fields
        moved = device.zeros(len(points), np.uint8)
        device.run(mark_moved, len(points), mesh.points, points, None, 0.0, moved)
        if not len(vertices := select(device, moved)):
            return fields
        source = Source(device, mesh.background, level_sets=level_sets_of(mesh))
        places = new_places(device, gather(device, points, vertices), source.corners)
        flags = self._displaced, geometry.curved_vertices()
        source.start_nearby(places)
        device.run(_aim_in_space, len(vertices), vertices, mesh.stars, *flags, places)
        source.locate(places)
        read = interpolated(source, places, given)
        return with_rows(device, fields, device.fetch(vertices), read, np.arange(len(vertices)))
