"""The fields of a verb's result."""

from typing import NamedTuple

from planish.compute.rows import arange
from planish.domain.input import InputMesh
from planish.domain.level_sets.finding import level_sets_of
from planish.fields.arrays import Fields, is_continuous, rows_of
from planish.fields.cellwise import CellFields, centres_of, read_cell_fields
from planish.fields.source import Source
from planish.fields.vertex import Remeshed, remeshed_vertex_fields
from planish.memory import Array
from planish.topology.location import Background


class Carried(NamedTuple):
    """The notes name the cell fields whose integral changed, as it does where a curved boundary has moved."""

    point_data: Fields
    cell_data: Fields
    notes: list[str]


def _cell_fields(source: Source, points: Array, cells: Array, ancestor: Array, fields: Fields) -> CellFields:
    if not fields:
        return CellFields({}, [])
    centres = centres_of(source.device, points, cells, ancestor)
    source.locate(centres)
    return read_cell_fields(source, points, cells, centres, fields)


def carry_fields(input_mesh: InputMesh, remeshed: Remeshed) -> Carried:
    """The vertex and cell fields of the input, on the new mesh.

    A field that is constant in each material, such as the one that names them, stays so: a cell reads only
    from the region of its ancestor.
    """
    mesh, device = input_mesh.mesh, input_mesh.device
    if not mesh.point_data and not mesh.cell_data:
        return Carried({}, {}, [])
    source = Source(device, input_mesh.background, input_mesh.materials, level_sets=level_sets_of(input_mesh))
    labels = {name: field for name, field in mesh.cell_data.items() if name in mesh.labels}
    rest = {name: field for name, field in mesh.cell_data.items() if name not in labels}
    cell_data, notes = _cell_fields(source, remeshed.points, remeshed.cells, remeshed.cell_origins, rest)
    cell_data |= {name: rows_of(device, field, remeshed.cell_origins) for name, field in labels.items()}
    nodes = None if mesh.mid_nodes is None else input_mesh.mid_nodes.nodes
    point_data = remeshed_vertex_fields(source, remeshed, mesh.point_data, nodes)
    return Carried(point_data, {name: cell_data[name] for name in mesh.cell_data}, notes)


def moved_cell_fields(input_mesh: InputMesh, source: Background, points: Array) -> CellFields:
    """The cell fields once the vertices have moved from `source.points`. Integers stay with their cells."""
    fields, device, count = input_mesh.mesh.cell_data, input_mesh.device, input_mesh.cell_count
    continuous = {name: field for name, field in fields.items() if is_continuous(field)}
    if not continuous:
        return CellFields(dict(fields), [])
    old, cells = Source(device, source, input_mesh.materials), source.stars.elements[:count]
    means, notes = _cell_fields(old, points, cells, arange(device, count), continuous)
    return CellFields(fields | means, notes)
