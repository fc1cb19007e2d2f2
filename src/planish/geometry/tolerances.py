"""How far facets may be from each patch: a share of its face's size, and of the gap to the next surface."""

import math

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import scale
from planish.domain.input import InputMesh
from planish.domain.options import Options
from planish.geometry.curvature import CurvatureMetric, greatest_sag
from planish.geometry.patches import Binding, Patches
from planish.geometry.surroundings import faces_of
from planish.memory import Array
from planish.mesh.parts import PartFinder
from planish.topology.elements import ABSENT

MESH_SHARE = 0.005  # of the diagonal of the mesh's bounding box
FACE_SHARE = 0.01  # of that of a face's, or in the plane of a curve's
SECOND_ORDER = 4.0  # times those, for the chords of curved facets, which themselves stay ten times closer
KEPT_SHARE, OVER_OWN_SAG = 0.2, 3.0  # where sizes are kept: of the usual tolerance, and of a patch's own sag
AS_RESOLVED = 2.5  # of its own sag: a face's size asks for no finer facets than the patches are
GAP_SHARE = 0.4  # so that two surfaces that both give way still do not meet
NOISE_SHARE = 0.15  # of a patch's resolution: how far noise takes it from a facet of that size


@kernel
def _combine(
    patch: int, patches: Patches, most: float, share: float, least: float, noisy: Table, tolerances: Table
) -> None:
    """`tolerances` is infinite but where given by tag. A fine patch's falls as far as the share `least`.

    `noisy` has the resolutions, within which no default asks for anything.
    """
    own, net = tolerances[patch], patches.nets[patch]
    if own == math.inf:
        sag, local = greatest_sag(net), share * patches.sizes[patch]
        own = min(most, max(local, AS_RESOLVED * sag)) if patches.ranks[patch] == len(net[0]) - 1 else most
        own = min(own, max(least * own, OVER_OWN_SAG * sag))
    floor = NOISE_SHARE * noisy[patch] if tolerances[patch] == math.inf else 0.0
    tolerances[patch] = max(min(own, GAP_SHARE * patches.gaps[patch]), floor, 1e-300)


@kernel
def _coarsen(patch: int, resolutions: Table, tolerances: Table, metric: CurvatureMetric) -> None:
    resolution, finest = resolutions[patch], metric.finest[patch]
    least_square = resolution * min(resolution, tolerances[patch] / NOISE_SHARE)
    if finest * least_square > 1.0:
        share = 1.0 / (finest * least_square)
        metric.tensors[patch], metric.finest[patch] = scale(metric.tensors[patch], share), finest * share
        metric.curvatures[patch] = scale(metric.curvatures[patch], share)


def ignore_noise(device: Device, patches: Patches | None, tolerances: Array, metric: CurvatureMetric) -> None:
    """No patch asks for sizes below its resolution, but as far as the caller's tolerance is tighter."""
    if patches and patches.resolutions is not None:
        device.run(_coarsen, len(tolerances), patches.resolutions, tolerances, metric)


def _lengths_by_tag(mesh: InputMesh, options: Options) -> np.ndarray:
    """For each element. A material's is that of its boundary, and a ridge's that of the facets along it."""
    rows = mesh.device.fetch(mesh.elements[: mesh.element_count])
    lengths, corners = np.full(len(rows), math.inf), (rows != ABSENT).sum(axis=1)
    finder = PartFinder(mesh.mesh, options.materials, "max_deviation")
    for tag, length in options.deviations_by_tag.items():
        for kind, numbers in finder.find(tag):
            if kind == "vertices":
                chosen = np.flatnonzero(np.isin(rows, [*numbers, ABSENT]).all(axis=1))
            else:
                chosen = mesh.first_of(kind) + numbers
            lengths[chosen] = np.minimum(lengths[chosen], length)
    at_vertices = np.full(mesh.vertex_count + 1, math.inf)
    for count in range(rows.shape[1] - 1, 1, -1):
        np.minimum.at(at_vertices, rows[corners == count + 1], lengths[corners == count + 1, None])
        inherited = at_vertices[rows[corners == count, :count]].max(axis=1)
        lengths[corners == count] = np.minimum(lengths[corners == count], inherited)
    return np.where(corners <= mesh.space, lengths, math.inf)


def _by_tag(binding: Binding, places: Array, first: int, options: Options) -> np.ndarray:
    """A face or curve takes the least length that any of its elements has."""
    device, lengths = binding.input.device, _lengths_by_tag(binding.input, options)
    assert binding.patches
    faces, named = device.fetch(faces_of(device, binding.patches)) // 2, np.isfinite(lengths)
    of_faces = np.full(len(faces), math.inf)
    np.minimum.at(of_faces, faces[device.fetch(places)[named] - first], lengths[named])
    return of_faces[faces]


def find_tolerances(binding: Binding, places: Array, first: int, options: Options) -> Array:
    """An element is on the patch `places - first`."""
    mesh, device, patches = binding.input, binding.input.device, binding.patches
    assert patches
    if options.deviations_by_tag:
        tolerances = device.clone(device.borrow(_by_tag(binding, places, first, options)))
    else:
        tolerances = device.full(len(patches.ranks), math.inf, np.float64)
    return general_tolerances(mesh, patches, options, tolerances)


def general_tolerances(mesh: InputMesh, patches: Patches, options: Options, tolerances: Array) -> Array:
    """Fill in those that are infinite, as no tag has set them."""
    diagonal, general = math.dist(*mesh.box), options.general_deviation
    given = [length for length in (options.tolerance and options.tolerance * diagonal, general) if length]
    bent = 1.0 if mesh.mesh.mid_nodes is None else SECOND_ORDER
    most, share = (min(given), 1e300) if given else (bent * MESH_SHARE * diagonal, bent * FACE_SHARE)
    exact = given or patches.resolutions is None
    mesh.device.run(
        _combine,
        len(tolerances),
        patches._replace(resolutions=None, straddled=None),
        float(most),
        share,
        KEPT_SHARE if options.keeps_sizes and not given else 1.0,
        mesh.device.zeros(len(tolerances), np.float64) if exact else patches.resolutions,
        tolerances,
    )
    return tolerances
