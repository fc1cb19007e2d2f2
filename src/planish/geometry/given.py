"""The patches of a `geometry=`, joined across the borders that a mesh need not follow."""

import math
import os
from pathlib import Path

import numpy as np

from planish.domain.options import DEFAULT_ANGLE
from planish.geometry.patches import CENTRE, Patches
from planish.io.cad import read_cad
from planish.topology.elements import ABSENT

MOST_AT_A_SIDE = 6
TANGENT = math.cos(math.radians(2))  # faces or curves that meet within this angle are one


def _outward(nets: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each corner, the way out of the patch in the middle of the side opposite it."""
    ways = np.zeros((len(nets), 3, nets.shape[2]))
    for corner in range(3):
        a, b = (corner + 1) % 3, (corner + 2) % 3
        edge = nets[:, [a, 3 + 2 * a, 4 + 2 * a, b]]
        inner = nets[:, [4 + 2 * corner, CENTRE, 3 + 2 * b]]
        along = np.einsum("k,nkd->nd", [-1, -1, 1, 1], edge)
        way = np.einsum("k,nkd->nd", [1, 3, 3, 1], edge) - np.einsum("k,nkd->nd", [2, 4, 2], inner)
        along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300)
        ways[:, corner] = way - along * np.sum(way * along, axis=1, keepdims=True)
    lines = nets[ranks == 1]
    ways[ranks == 1, :2] = lines[:, [1, 0]] - lines[:, [4, 3]]
    return ways / np.maximum(np.linalg.norm(ways, axis=2, keepdims=True), 1e-300)


def _meetings(nets: np.ndarray, ranks: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each side of each patch, the patch that goes on straightest from it, and the cosine of the bend."""
    ends = np.sort(np.stack([np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)]), axis=0)
    keys = ends[0] * corners.size + ends[1]
    keys[ranks == 1, :2] = -1 - corners[ranks == 1, 1::-1]
    sides = np.flatnonzero((np.arange(3) <= ranks[:, None]).ravel())
    sides, ways = (
        sides[np.argsort(keys.ravel()[sides], kind="stable")],
        _outward(nets, ranks).reshape(keys.size, -1),
    )
    keys, partners, cosines = keys.ravel()[sides], np.full(keys.size, ABSENT), np.full(keys.size, -1.0)
    for apart in range(1, MOST_AT_A_SIDE):
        first = np.flatnonzero(keys[apart:] == keys[:-apart])
        cosine = -np.sum(ways[sides[first]] * ways[sides[first + apart]], axis=1)
        for own, other in ((sides[first], sides[first + apart]), (sides[first + apart], sides[first])):
            better = cosine > cosines[own]
            partners[own[better]], cosines[own[better]] = other[better], cosine[better]
    mutual = (partners != ABSENT) & (partners[partners] == np.arange(len(partners)))
    return (partners // 3).reshape(-1, 3), np.where(mutual, cosines, -1.0).reshape(-1, 3)


def joined(patches: Patches) -> tuple[Patches, np.ndarray]:
    """On the host: the patches, with partners across tangent borders too; and partners across gentle ones.

    A flat patch is added at the end, for lines that lie on no face.
    """
    nets, ranks = patches.nets, patches.ranks
    corners = np.unique(nets[:, :3].reshape(-1, nets.shape[2]), axis=0, return_inverse=True)[1]
    across, cosines = _meetings(nets, ranks, corners.reshape(-1, 3))

    def joined_above(least: float) -> np.ndarray:
        partners = np.where((patches.partners == ABSENT) & (cosines > least), across, patches.partners)
        return np.vstack([partners, [[ABSENT] * 3]]).astype(np.int32)

    nets, ranks = np.concatenate([nets, nets[:1]]), np.append(ranks, np.uint8(0))
    return Patches(nets, ranks, ranks, joined_above(TANGENT)), joined_above(
        math.cos(math.radians(DEFAULT_ANGLE))
    )


def cad_patches(path: str | os.PathLike[str], space: int) -> Patches:
    """Each net lies on its own face, so those of two faces differ at their border by the file's tolerance."""
    model = read_cad(Path(path), space)
    ranks = np.repeat(np.array([2, 1], np.uint8), [len(model.triangles), len(model.lines)])
    nets, numbers = np.ascontiguousarray(model.nets[..., :space]), np.concatenate([model.faces, model.curves])
    corners = np.vstack([model.triangles, model.lines[:, [0, 1, 1]]]).astype(np.int64)
    across, cosines = _meetings(nets, ranks, corners)
    within = (numbers[across] == numbers[:, None]) & (ranks == 2)[:, None] & (cosines > -1)
    return Patches(nets, ranks, ranks, np.where(within | (cosines > TANGENT), across, ABSENT))
