"""The model of the boundary, carried along with a body."""

import dataclasses

import numpy as np

from planish.compute import Device
from planish.compute.rows import as_type, gather
from planish.domain.options import Options
from planish.geometry.carried import CarriedModel
from planish.geometry.surroundings import faces_of
from planish.memory import Array
from planish.motion.bending import with_bent
from planish.motion.body import Body, padded
from planish.motion.course import moments
from planish.motion.wall import Wall
from planish.topology.elements import ABSENT

MISFIT = 1e-6  # of a piece's size, or as an angle: what a displacement in single precision leaves
FLAT_PIECE = 1e-12  # a squared width over a squared length


def _directions(corners: np.ndarray) -> np.ndarray:
    """Of each padded row: the unit normal of a triangle, or the unit tangent of a line."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    if corners.shape[2] == 3:
        first = np.where(second.any(axis=1, keepdims=True), np.cross(first, second), first)
    return first / np.maximum(np.linalg.norm(first, axis=1, keepdims=True), 1e-300)


def moved_model(
    device: Device, model: CarriedModel | None, body: Body, earlier: Array, points: Array, share: float = 1.0
) -> CarriedModel | None:
    """The model of a mesh whose vertices go from `earlier` to `points`, in a `share` of their way.

    A piece of the body that has been through an affine map takes its patches along, and a curved face that
    meets it is stretched. If anything else changes shape, a given model is bent with it. Any other was found
    from the facets, so the answer is None and the next job does that again.
    """
    if model is None or model.patches is None:
        return None
    count, patches = len(points), model.patches
    before, after, pieces = np.zeros(points.shape), np.zeros(points.shape), np.zeros(count, np.int64)
    before[model.vertices] = model.points
    after[model.vertices] = now = device.fetch(
        gather(device, points, as_type(device, model.vertices, np.int32))
    )
    pieces[body.vertices], rows = body.pieces, padded(model.rows)
    moves, faces = body.flags(count)[rows], device.fetch(faces_of(device, patches.borrowed(device))) >> 1
    own = faces[model.places]
    carried = ~np.isin(own, own[~moves.all(axis=1)])
    met = np.isin(own, own[moves.any(axis=1)]) & ~carried
    curved = patches.curved[model.places] != 0
    turns = np.abs(_directions(after[rows]) - _directions(before[rows])).max(axis=1)
    ends = (device.fetch(body.points_in(each)) for each in (earlier, points))
    centres, (old, new), squares, products = moments(body.pieces, *ends)
    maps = products @ np.linalg.pinv(squares, FLAT_PIECE)
    misfits = np.linalg.norm(np.einsum("nij,nj->ni", maps[body.pieces], old) - new, axis=1)
    deformed = body.pieces[misfits > MISFIT * np.sqrt(np.trace(squares, axis1=1, axis2=2))[body.pieces]]
    bent = carried & np.isin(pieces[rows[:, 0]], deformed) | met & np.where(
        curved, moves.all(axis=1), turns > MISFIT
    )
    if not model.given and (len(deformed) or bent.any()):
        return None
    bent = np.isin(own, own[bent]) & (patches.ranks[model.places] != 0)
    carried, met = carried & ~bent, met & ~bent
    piece_of_face = np.full(len(faces), ABSENT)
    piece_of_face[own[carried]] = pieces[rows[carried, 0]]
    chosen = np.flatnonzero(piece_of_face[faces] != ABSENT)
    nets, piece = patches.nets.copy(), piece_of_face[faces[chosen]]
    nets[chosen] = (nets[chosen] - centres[0, piece, None]) @ maps[piece].mT + centres[1, piece, None]
    if len(stretched := np.flatnonzero(np.isin(faces, own[met & curved]))):
        space = points.shape[1]
        wall = Wall(device, model.rows[met & (model.rows[:, space - 1] != ABSENT)], count)
        images = wall.followers(earlier, points, device.borrow(nets[stretched].reshape(-1, space))).images
        nets[stretched] = device.fetch(images).reshape(len(stretched), -1, space)
    model = dataclasses.replace(model, patches=patches._replace(nets=nets), points=now)
    return with_bent(device, model, faces, bent, (before, after), share) if bent.any() else model


def after_motion(options: Options, model: CarriedModel | None) -> Options:
    """A given geometry is where the body was, so from now on the mesh's own model stands for it."""
    return dataclasses.replace(options, geometry=None, feature_angle=None if model else options.feature_angle)
