"""Patches for the faces and curves that a motion bends. It is done on the host.

The model's own patches may be far larger than the facets, and could not follow them. So each facet and ridge
gets a patch of its own, through ten points of the model, whose tangents then go along with its corners.
"""

import dataclasses

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import widen
from planish.geometry.carried import CarriedModel
from planish.geometry.patches import CENTRE, NET_POINTS, Patches
from planish.geometry.projection import CLOSE_FOR_LAYERS, Geometry, project
from planish.topology.components import find_partners
from planish.topology.elements import ABSENT
from planish.topology.location import Background
from planish.topology.stars import Topology

# For each point of a net the corners that it is the mean of. It goes along with the first.
NET_CORNERS = np.array(
    [
        [0, 0, 0],
        [1, 1, 1],
        [2, 2, 2],
        [0, 0, 1],
        [1, 1, 0],
        [1, 1, 2],
        [2, 2, 1],
        [2, 2, 0],
        [0, 0, 2],
        [0, 1, 2],
    ]
)
POWERS = np.eye(3)[NET_CORNERS].sum(axis=1)
BERNSTEIN = np.array([1, 1, 1, 3, 3, 3, 3, 3, 3, 6]) * ((POWERS[:, None] / 3) ** POWERS).prod(axis=2)
QUADRATIC_CENTRE = np.array([-1 / 6] * 3 + [1 / 4] * 6)  # from the other nine points, after Farin (1986)
# For each corner, its two edges and the normal among the `_edges_and_normal`; and where those end.
AT_CORNERS, FAR_ENDS = [[0, 2, 3], [0, 1, 3], [1, 2, 3]], [[1, 2, 0], [0, 2, 1], [1, 0, 2]]
NORMAL_WEIGHT = 0.03  # beside an edge's; normals are to decide only what the edges leave open
LEVEL = 1e-6  # a curve's extent along an axis over its length, as a CAD file rounds it
KINK = 0.25  # how far an edge may be from where its end's map takes it, over its length: a hinge of 30°


@kernel
def _project(i: int, geometry: Geometry, places: Table, points: Table) -> None:
    points[i] = project(geometry, widen(places[i // NET_POINTS]), points[i], points[i]).point


def _triangles(rows: np.ndarray) -> np.ndarray:
    """A line has its second vertex twice."""
    return np.where(rows[:, :3] == ABSENT, rows[:, 1:2], rows[:, :3])


def _nets_over(device: Device, patches: Patches, places: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """A patch that has these corners already is taken as it is, so that many steps do not wear it."""
    nets = patches.nets[places]
    if len(new := np.flatnonzero((nets[:, :3] != corners).any(axis=(1, 2)))):
        own = patches.borrowed(device)
        geometry = Geometry(0, own.partners, own.curved, own.nets, own.sizes, 0.0, 0.0, CLOSE_FOR_LAYERS)
        origins, space = corners[new, :1], corners.shape[2]
        on_facets = origins + POWERS / 3 @ (corners[new] - origins)
        points = device.clone(device.borrow(on_facets.reshape(-1, space)))
        device.run(_project, len(points), geometry, device.borrow(places[new]), points)
        on_model = device.fetch(points).reshape(on_facets.shape)
        nets[new] = origins + np.linalg.inv(BERNSTEIN) @ (on_model - origins)
    return nets


def _edges_and_normal(corners: np.ndarray) -> np.ndarray:
    """The three edges of each row, and then a normal of like length. A line in space has none."""
    edges = np.roll(corners, -1, axis=1) - corners
    if corners.shape[2] == 2:
        return np.concatenate([edges, edges[:, :1, ::-1] * [1, -1]], axis=1)
    normals = np.cross(edges[:, :1], edges[:, 1:2])
    return np.concatenate(
        [edges, normals / (np.linalg.norm(normals, axis=2, keepdims=True) + 1e-300) ** 0.5], axis=1
    )


def _linear_maps(
    rows: np.ndarray, rim: np.ndarray, before: np.ndarray, after: np.ndarray, kink: float
) -> np.ndarray | None:
    """At each corner of each row, the best fit to what becomes of the directions at that vertex.

    They act on row vectors. None if the motion makes a crease, which no patch could follow.
    """
    old, new = _edges_and_normal(before[rows]), _edges_and_normal(after[rows])
    lengths = np.linalg.norm(old, axis=2, keepdims=True) + 1e-300
    old, new = ((each / lengths)[:, AT_CORNERS] for each in (old, new))
    weighted = (old * np.array([1, 1, NORMAL_WEIGHT])[:, None]).mT
    local = np.unique(rows, return_inverse=True)[1]

    def at_vertices(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(local.ravel(), column) for column in values.reshape(local.size, -1).T]
        return np.transpose(sums).reshape(-1, *values.shape[2:])

    inverses = np.linalg.pinv(at_vertices(weighted @ old), hermitian=True)
    maps = (inverses @ at_vertices(weighted @ new))[local]
    if (np.linalg.norm((old @ maps - new)[:, :, :2], axis=3) > kink).any():
        return None
    # An edge goes by the mean of the maps at its ends. On the rim of a face that corrects a one-sided fit.
    misses = new - np.vecmat(old, maps[:, :, None] + maps[:, FAR_ENDS]) / 2
    misses[:, :, 2] = 0.0
    corrections = (inverses @ at_vertices(weighted @ misses))[local]
    return maps + np.where(np.isin(rows, rim), 2, 1)[..., None, None] * corrections


def _partners(device: Device, model: CarriedModel, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Among the model's rows, within each of its `faces` and curves."""
    rows = model.rows
    (topology := Topology(device, device.borrow(rows), len(points), 0.0)).enter(len(rows))
    found = find_partners(device, Background(device.borrow(points), topology.stars), 0, len(rows))
    partners = device.fetch(found).reshape(len(rows), -1)[:, :3]
    at_corner = (rows[:, 2:3] == ABSENT) & np.isin(rows[:, [1, 0, 2]], model.corners)
    return np.where(at_corner | (faces[partners] != faces[:, None]), ABSENT, partners)


def with_bent(
    device: Device,
    model: CarriedModel,
    faces: np.ndarray,
    bent: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    share: float,
) -> CarriedModel | None:
    """The model with new patches for the rows that are `bent`. `faces` has each patch's face or curve.

    `ends` are the points before and after a step, which is this `share` of a motion.
    """
    before, after = ends
    patches, places, rows = model.patches, model.places[bent], _triangles(model.rows[bent])
    assert patches
    ridges = model.rows[model.rows[:, before.shape[1] - 1] == ABSENT]
    if (maps := _linear_maps(rows, np.append(ridges, model.corners), before, after, share * KINK)) is None:
        return None
    old, owners = _nets_over(device, patches, places, before[rows]), NET_CORNERS[:CENTRE, 0]
    outer = after[rows[:, owners]] + np.vecmat(old[:, :CENTRE] - old[:, owners], maps[:, owners])
    bulge = np.vecmat(old[:, CENTRE] - QUADRATIC_CENTRE @ old[:, :CENTRE], maps.mean(axis=1))
    nets = np.concatenate([outer, (QUADRATIC_CENTRE @ outer + bulge)[:, None]], axis=1)
    # A curve that stays in a plane of symmetry must not get out of it between its vertices.
    spans = np.ptp(old, axis=1, keepdims=True) + np.ptp(after[rows], axis=1, keepdims=True)
    is_line = rows[:, 1] == rows[:, 2]
    level = is_line[:, None, None] & (spans <= LEVEL * spans.max(axis=2, keepdims=True))
    nets = np.where(level, POWERS / 3 @ after[rows], nets)

    # They go first, as the last patch of a given model has a part of its own.
    kept = ~np.isin(faces, faces[places])
    of_rows, of_patches = (
        np.append(first + np.cumsum(flags) - 1, ABSENT).astype(np.int32)
        for first, flags in ((0, bent), (len(rows), kept))
    )
    partners = of_rows[_partners(device, model, faces[model.places], after)[bent]]
    ranks = np.where(is_line, 1, 2).astype(np.uint8)
    new = Patches(nets, ranks, ranks, partners, *(a if a is None else a[places] for a in patches[4:]))
    rest = patches._replace(partners=of_patches[patches.partners])
    return dataclasses.replace(
        model,
        patches=Patches._make(
            a if a is None else np.concatenate([a, b[kept]]) for a, b in zip(new, rest, strict=True)
        ),
        places=np.where(bent, of_rows[:-1], of_patches[model.places]),
    )
