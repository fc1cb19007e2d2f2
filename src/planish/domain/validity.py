"""The last check of a job on a curved or remote boundary. Elsewhere positive sizes prove a mesh valid."""

import numpy as np

from planish.compute import Table, kernel, select
from planish.compute.primitives import pick, substitute, widen
from planish.domain.input import InputMesh, Triangulation
from planish.domain.materials import side_by_side, vertex_parts
from planish.domain.scoring import centre_of
from planish.domain.working import PARENTS, WorkingMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.topology.components import find_components, find_partners
from planish.topology.crossings import find_crossings
from planish.topology.elements import ABSENT, facet_ends, member_of, others, present
from planish.topology.stars import Stars, count_at

RINGS = (1, 1, 3, 9)  # held round the faults, before the whole boundary is


@kernel
def _flag_overlaps(element: int, stars: Stars, on_boundary: Table, space: int, flags: Table) -> None:
    """Elements that are there twice, and those at a facet or an edge that has too many."""
    row = widen(stars.elements[element])
    corners, exposed = present(row) if row[0] != ABSENT else 0, 0
    for corner in range(corners):
        exposed += on_boundary[pick(row, corner)]
    if exposed < 2:
        return
    if corners <= space and count_at(stars, substitute(row[:3], ABSENT, row[0]), corners) > 1:
        flags[element] = 1
    for corner in range(corners if corners > 2 else 0):
        rest = others(stars.elements, member_of(element, corner))
        a, b = facet_ends(rest)
        side = a, b, rest[1] if corners == 4 else a
        asked = (a < b or corners == 4) and on_boundary[a] + on_boundary[b] + on_boundary[side[2]] > 1
        if asked and count_at(stars, side, corners) > 2 and (corners > space or not count_at(stars, side, 2)):
            flags[element] = 1


@kernel
def _mark_vertices(element: int, elements: Table, most: int, flags: Table, marks: Table) -> None:
    """Of the flagged elements that have at most so many."""
    row = elements[element]
    if flags[element] and row[0] != ABSENT and present(row) <= most:
        for vertex in row:
            if vertex != ABSENT:
                marks[vertex] = 1


@kernel
def _flag_touching(element: int, elements: Table, marks: Table, flags: Table) -> None:
    flags[element] = 0
    for vertex in elements[element]:
        if vertex != ABSENT and marks[vertex]:
            flags[element] = 1


@kernel
def _blame_parents(element: int, faulty: Table, parents: Table, excused: Table, blamed: Table) -> None:
    if faulty[element] and not excused[parents[element]]:
        blamed[parents[element]] = 1


def _vertices_of(mesh: Triangulation, flags: Array, most: int) -> Array:
    marks = mesh.device.zeros(mesh.vertex_count, np.uint8)
    mesh.device.run(_mark_vertices, mesh.element_count, mesh.elements, most, flags, marks)
    return marks


def _boundary_vertices(mesh: Triangulation) -> Array:
    return _vertices_of(mesh, mesh.device.full(mesh.element_count, 1, np.uint8), mesh.space)


def _inherited(parts: np.ndarray | None, input_mesh: InputMesh, work: WorkingMesh) -> np.ndarray | None:
    """The `vertex_parts` of the working mesh."""
    if parts is None:
        return None
    fetch, count, found = work.device.fetch, work.element_count, np.zeros(work.vertex_count + 1, np.int64)
    live = (rows := fetch(work.elements[:count]))[:, 0] != ABSENT
    firsts = fetch(input_mesh.elements[: input_mesh.element_count])[fetch(work[PARENTS][:count])[live], :1]
    found[rows[live]] = parts[firsts]
    return found[:-1]  # the last is that of ABSENT


def _faults(mesh: Triangulation, parts: np.ndarray | None, reconnected: bool) -> Array:
    device, count = mesh.device, mesh.element_count
    flags = find_crossings(device, side_by_side(device, mesh.points, parts), mesh.elements[:count]).flags
    if reconnected:
        device.run(_flag_overlaps, count, mesh.stars, _boundary_vertices(mesh), mesh.space, flags)
    return flags


def _widen(mesh: InputMesh, flags: Array, most: int) -> None:
    mesh.device.run(_flag_touching, len(flags), mesh.elements, _vertices_of(mesh, flags, most), flags)


@kernel
def _share_flags(i: int, faces: Table, upward: int, flags: Table) -> None:
    source, target = (i, widen(faces[i] >> 1)) if upward else (widen(faces[i] >> 1), i)
    if flags[source]:
        flags[target] = 1


def _spread_over_faces(mesh: InputMesh, flags: Array) -> None:
    span = 0 if mesh.is_surface else mesh.cell_count, mesh.element_count
    faces = find_components(mesh.device, find_partners(mesh.device, mesh.background, *span), *span)
    for upward in (1, 0):
        mesh.device.run(_share_flags, len(faces), faces, upward, flags[span[0] :])


def vertices_to_hold(
    input_mesh: InputMesh, work: WorkingMesh, attempt: int, reconnected: bool
) -> Array | None:
    """None if the job has made no fault. Else the input's vertices round them, more with each attempt.

    A face that crosses another in the input, as contact faces do, is not checked.
    """
    device, count, space = work.device, input_mesh.element_count, work.space
    parts = vertex_parts(input_mesh.mesh)
    if not len(select(device, faulty := _faults(work, _inherited(parts, input_mesh, work), reconnected))):
        return None
    excused, blamed = _faults(input_mesh, parts, reconnected), device.zeros(count, np.uint8)
    _spread_over_faces(input_mesh, excused)
    _widen(input_mesh, excused, space + 1)
    device.run(_blame_parents, work.element_count, faulty, work[PARENTS], excused, blamed)
    if not len(wrong := select(device, blamed)):
        return None
    if attempt > len(RINGS):
        place = centre_of(input_mesh, int(device.fetch(wrong)[0]))
        raise PlanishError(
            f"no valid mesh was found, even with the boundary held: it crosses itself near {place}"
        )
    if attempt == len(RINGS):
        return select(device, _boundary_vertices(input_mesh))
    for ring in range(RINGS[attempt]):
        _widen(input_mesh, blamed, space + (ring == 0))
    return select(device, _vertices_of(input_mesh, blamed, space))
