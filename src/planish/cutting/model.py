"""The geometry after a cut: the input's patches, then those of the interface, then a flat one.

The interface has only the ridges that it was given. Any other bend is the level set's curvature.
"""

import dataclasses
import math

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import entry, pick, widen
from planish.compute.rows import arange, gather, select_between
from planish.cutting.crossings import EXACT
from planish.cutting.noise import Noise
from planish.cutting.tuning import INTERFACE_ANGLE
from planish.domain.input import InputMesh
from planish.domain.options import Options
from planish.domain.working import FIXED, ON_FACE, PARENTS, WorkingMesh
from planish.geometry.model import OFFSETS, PENDING, GeometryModel, tied
from planish.geometry.patches import PLACES, Patches
from planish.geometry.recovery.adjacency import FacetAdjacency, cut_side
from planish.geometry.recovery.features import ANY_BEND, Features, divide_boundary
from planish.geometry.recovery.surface import with_patches
from planish.geometry.surroundings import measured
from planish.geometry.tolerances import general_tolerances
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT, rank_of
from planish.topology.stars import Stars, Topology, element_at, row_at, star


@kernel
def _narrow(i: int, elements: Table, first: int, rows: Table) -> None:
    rows[i] = elements[first + i][:3]


def _on_its_own(input_mesh: InputMesh, work: WorkingMesh, first: int) -> InputMesh:
    """The elements from `first` on as a mesh of triangles and lines, on the working mesh's points."""
    device, count = work.device, work.element_count - first
    rows, points = device.empty((count, 3), np.int32), work.points[: work.vertex_count]
    device.run(_narrow, count, work.elements, first, rows)
    topology = Topology(device, rows, work.vertex_count, 0.0)
    topology.enter(count)
    bare, none = Mesh(np.empty((0, work.space)), np.empty((0, 3), np.int32)), device.empty(0, np.int64)
    return InputMesh(bare, topology, points, points, input_mesh.box, none, None, none, 0, count)


@kernel
def _cut_at_corners(i: int, elements: Table, classification: Table, adjacency: FacetAdjacency) -> None:
    row = widen(elements[i])
    for corner in range(2 if rank_of(row) == 1 else 0):
        if classification[pick(row, 1 - corner)] == FIXED and entry(adjacency.partners, i, corner) != ABSENT:
            cut_side(adjacency, i, corner)


@kernel
def _pin_pinches(vertex: int, stars: Stars, partners: Table, classification: Table) -> None:
    """Two sheets touch at a vertex if a walk round it misses some of its triangles."""
    places = star(stars, vertex)
    if len(places) and classification[vertex] == ON_FACE and rank_of(row_at(stars, places.stop - 1)) == 2:
        start = element_at(stars, places.start)
        here, before, steps = start, ABSENT, 0
        while here != ABSENT and (here != start or not steps) and steps <= len(places):
            onward = ABSENT
            for corner in range(3):
                if entry(stars.elements, here, corner) != vertex and entry(partners, here, corner) != before:
                    onward = entry(partners, here, corner)
            here, before, steps = onward, here, steps + 1
        if steps != len(places):
            classification[vertex] = FIXED


def _interface_patches(input_mesh: InputMesh, work: WorkingMesh, first: int, smooth: Array) -> Patches:
    device = work.device

    def cut(mesh: InputMesh, rank: int, adjacency: FacetAdjacency, *_: object) -> None:
        if rank == 1:
            device.run(_cut_at_corners, mesh.element_count, mesh.elements, work.classification, adjacency)

    mesh, own, adjacency = divide_boundary(_on_its_own(input_mesh, work, first), None, ANY_BEND, cut)
    if work.dimension == 3:
        device.run(_pin_pinches, work.vertex_count, mesh.stars, adjacency.partners, work.classification)
    features = Features(mesh, own, adjacency, device.zeros(mesh.element_count, np.uint8), True, False)
    patches = with_patches(features, Options(feature_angle=INTERFACE_ANGLE), True, smooth).patches
    assert patches
    return patches


@kernel
def _shift(i: int, numbers: Table, by: int) -> None:
    if numbers[i] != ABSENT:
        numbers[i] += by


def _joined(device: Device, old: Array | None, flat: float, new: Array) -> Array:
    count = 0 if old is None else len(old)
    table = device.full((count + 1 + len(new), *new.shape[1:]), flat, new.dtype)
    if old is not None:
        device.copy(old, table[:count])
    device.copy(new, table[count:-1])
    return table


def _tie(work: WorkingMesh, before: GeometryModel, first: int, offset: int, flat: int) -> None:
    """Give each element its patch. The interface's are those from `offset` on."""
    device, binding = work.device, before.binding
    if binding.patches is None:
        work.add(PLACES, device.full(first, flat, np.int32))
    elif PLACES not in work.attributes:
        table, start = binding.places_of_input()
        work.add(PLACES, gather(device, table, work[PARENTS][:first]))
        device.run(_shift, first, work[PLACES], -start)
    device.copy(arange(device, work.element_count - first, offset), work[PLACES][first : work.element_count])
    work.add(OFFSETS, device.zeros((work.vertex_count, work.space), np.float64))
    if not before.patches:
        work.add(PENDING, device.zeros(work.vertex_count, np.uint8))


def with_interface(
    before: GeometryModel, work: WorkingMesh, first: int, options: Options, noise: Noise, exact: bool
) -> tuple[GeometryModel, Array]:
    """The model for a mesh whose interface is its elements from `first` on, and each patch's leeway.

    `options` have the interface's tolerances. The bends of an `exact` level are no noise, however fine.
    """
    device, mesh, old = work.device, before.input, before.binding.patches
    # A coating counts as smooth: its slivers would otherwise flatten their neighbours, and dent it.
    new = _interface_patches(mesh, work, first, select_between(device, noise.leeways, 0.0, 0.0))
    offset = len(old.ranks) if old else 0
    device.run(_shift, new.partners.size, new.partners.reshape((-1,)), offset)
    parts = zip(old[:4] if old else [None] * 4, (0.0, 0, 0, ABSENT), new[:4], strict=True)
    patches = Patches(*(_joined(device, *part) for part in parts))
    device.copy(new.nets[:1], patches.nets[-1:])
    resolutions, leeways = (device.zeros(len(patches.ranks), np.float64) for _ in range(2))
    for own, table in zip(noise, (resolutions, leeways), strict=True) if not exact else ():
        device.copy(own, table[offset : offset + len(own)])
    patches = measured(mesh, patches)._replace(resolutions=resolutions)
    if old and old.resolutions is not None:
        device.copy(old.resolutions, resolutions[:offset])
    if old and old.straddled is not None:
        patches = patches._replace(straddled=device.zeros(len(patches.ranks), np.uint8))
        device.copy(old.straddled, patches.straddled[:offset])
    # At the input's sizes, a coating's facets are to lie parallel to the wall's, and so be no finer.
    unbounded = device.full(len(patches.ranks), math.inf, np.float64)
    tolerances = general_tolerances(
        mesh,
        patches._replace(gaps=unbounded) if options.keeps_sizes else patches,
        options,
        device.full(len(patches.ranks), math.inf, np.float64),
    )
    if before.patches:
        device.copy(before.patches.tolerances, tolerances[:offset])
    _tie(work, before, first, offset, len(patches.ranks) - 1)
    # A fixed boundary has no patches even if it is curved, so the next job must find its own.
    unknown = old is None and before.options.boundary == "fixed"
    binding = before.binding._replace(patches=patches, places=work[PLACES], evident=unknown)
    return dataclasses.replace(
        before, binding=binding, patches=tied(mesh, patches, 0, tolerances, before.options)
    ), leeways


@kernel
def _mark_straddled(i: int, first: int, elements: Table, places: Table, exact: Table, flags: Table) -> None:
    for vertex in elements[first + i]:
        if vertex != ABSENT and not exact[vertex]:
            flags[places[first + i]] = 1


def with_straddling(geometry: GeometryModel, work: WorkingMesh, first: int) -> GeometryModel:
    """The interface is the elements from `first` on. Those that were given on the level stay there."""
    device, patches = work.device, geometry.binding.patches
    assert patches
    earlier = patches.straddled
    flags = device.zeros(len(patches.ranks), np.uint8) if earlier is None else device.clone(earlier)
    device.run(
        _mark_straddled, work.element_count - first, first, work.elements, work[PLACES], work[EXACT], flags
    )
    binding = geometry.binding._replace(patches=patches._replace(straddled=flags))
    return dataclasses.replace(geometry, binding=binding)
