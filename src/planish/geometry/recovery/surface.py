"""Put together the model that a mesh implies."""

import math

import numpy as np

from planish.compute import Device, Table, kernel, reduce
from planish.compute.rows import gather, scatter
from planish.domain.entities import given_normals
from planish.domain.input import InputMesh
from planish.domain.options import Options
from planish.domain.periodicity import Periodicity
from planish.geometry.patches import NET_POINTS, Binding, Patches
from planish.geometry.recovery.adjacency import BENT, LEVEL, FacetAdjacency
from planish.geometry.recovery.control_points import (
    count_halvings,
    find_doubtful,
    find_rises,
    set_control_points,
)
from planish.geometry.recovery.features import Features, find_features
from planish.geometry.recovery.flats import flood
from planish.geometry.recovery.normals import Outline, find_normals, find_tips
from planish.geometry.recovery.raw_cuts import nonzero, resolutions_of
from planish.memory import Array
from planish.topology.elements import ABSENT, rank_of

MOST_ROUNDS = 16
STEEPEST = 0.75  # of the feature angle: at this angle to the tangent plane an edge is taken to leave a tip
STEEPEST_IN_ENTITY = 50.0  # degrees; the chord of a whole fillet is at 45


@kernel
def _mark_bent(i: int, adjacency: FacetAdjacency, curved: Table) -> None:
    a, b, c = adjacency.kinds[i]
    curved[i] = max(a, b, c) > LEVEL


@kernel
def as_ranks(i: int, elements: Table, first: int, ranks: Table, curved: Table) -> None:
    ranks[i] = rank_of(elements[first + i])
    curved[i] *= ranks[i]


def _trusted_nets(device: Device, outline: Outline, smooth: Array) -> Array:
    """A doubtful patch falls back towards its facet, which may put its neighbours in doubt."""
    count, (vertex_count, space) = len(outline.ranks), outline.points.shape
    nets, marks = device.empty((count, NET_POINTS, space), np.float64), device.zeros(vertex_count, np.uint8)
    suspects = outline._replace(ranks=device.clone(outline.ranks))
    scatter(device, device.zeros(len(smooth), np.uint8), smooth, suspects.ranks)
    for _ in range(MOST_ROUNDS):
        device.run(set_control_points, count, outline, nets.reshape((-1, space)))
        if space == 2:
            break
        device.run(find_doubtful, count, suspects, nets, marks, found := device.zeros(1, np.uint8))
        if not device.fetch(found)[0]:
            break
        device.run(count_halvings, vertex_count, marks, outline.halvings)
    return nets


def recover(
    input_mesh: InputMesh, options: Options, periodicity: Periodicity | None, wanted: bool
) -> Binding:
    """Unless patches are `wanted` in any case, there are none if no vertex can move on anything curved."""
    return with_patches(find_features(input_mesh, options.feature_angle, periodicity), options, wanted)


def with_patches(features: Features, options: Options, wanted: bool, smooth: Array | None = None) -> Binding:
    """The patches that are listed as `smooth` are known to be so, and rise as far as their normals say."""
    mesh, classification, adjacency, flat, bent, told, raw = features
    device, count, space, wanted = mesh.device, len(flat), mesh.space, wanted or mesh.is_surface
    if not wanted and (options.boundary == "fixed" or not bent):
        return Binding(mesh, classification, None, evident=True)
    ranks, curved = (device.empty(count, np.uint8) for _ in range(2))
    device.run(_mark_bent, count, adjacency, curved)
    if not (wanted or reduce(device, curved, "sum")):
        return Binding(mesh, classification, None)
    flood(device, adjacency, BENT, curved)
    device.run(as_ranks, count, mesh.elements, adjacency.first, ranks, curved)
    fans, normals = device.full(3 * count, ABSENT, np.int32), device.empty((3 * count, space), np.float64)
    tips, rises = device.zeros(mesh.vertex_count, np.uint8), device.zeros(count, np.float64)
    steepest = math.sin(math.radians(STEEPEST_IN_ENTITY if told else min(STEEPEST * options.angle, 90)))
    halvings = device.zeros(mesh.vertex_count, np.uint8)
    given = given_normals(mesh) if space == 3 else None
    from_file = (device.zeros((1, space), np.float64), 0) if given is None else (given, 1)
    outline = Outline(
        mesh.points,
        mesh.stars,
        adjacency,
        flat,
        curved,
        fans,
        normals,
        *from_file,
        tips,
        rises,
        halvings,
        steepest,
    )
    smooth = device.empty(0, np.int32) if smooth is None else smooth
    if space == 3:
        device.run(find_normals, mesh.vertex_count, outline, classification, normals, 0)
        before = device.clone(classification) if raw is not None else classification
        device.run(find_tips, mesh.vertex_count, outline, classification)
        if raw is not None:
            scatter(device, gather(device, before, rough := nonzero(device, raw)), rough, classification)
        outline = outline._replace(normals=device.empty(normals.shape, np.float64))
        device.run(find_normals, mesh.vertex_count, outline, classification, normals, 1)
        device.run(find_rises, count, outline)
        scatter(device, device.full(len(smooth), math.inf, np.float64), smooth, rises)
    nets = _trusted_nets(device, outline, smooth)
    resolutions = None if raw is None else resolutions_of(mesh, raw)
    patches = Patches(nets, ranks, curved, adjacency.partners, resolutions=resolutions)
    return Binding(mesh, classification, patches, evident=not bent)
