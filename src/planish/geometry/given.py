"""The patches of a `geometry=`, joined across the borders that a mesh need not follow."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.domain.options import DEFAULT_ANGLE
from planish.geometry.patches import CENTRE, Patches
from planish.io.cad import read_cad
from planish.topology.elements import ABSENT

MOST_AT_A_SIDE = 8
TANGENT = math.cos(math.radians(2))  # faces or curves that meet within this angle are one
GENTLE = math.cos(math.radians(DEFAULT_ANGLE))


class GivenModel(NamedTuple):
    """On the host. The last patch is flat, for lines that lie on no face."""

    patches: Patches  # with partners across tangent borders too
    gentle_partners: np.ndarray  # and across gentle creases
    has_rim: bool  # whether a face ends without meeting another, as round one that is missing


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


def _sorted_sides(ranks: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sides, each as 3 × patch + corner, in the order of keys that are equal where they meet."""
    ends = np.sort(np.stack([np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)]), axis=0)
    keys = ends[0] * corners.size + ends[1]
    keys[ranks == 1, :2] = -1 - corners[ranks == 1, 1::-1]
    sides = np.flatnonzero((np.arange(3) <= ranks[:, None]).ravel())
    sides = sides[np.argsort(keys.ravel()[sides], kind="stable")]
    return sides, keys.ravel()[sides]


def _joined(own: Patches, corners: np.ndarray, faces: np.ndarray | None) -> GivenModel:
    """Each side meets a patch of its own face if there is one, and else the one that goes on straightest."""
    nets, ranks, count = own.nets, own.ranks, corners.size
    (sides, keys), ways = _sorted_sides(ranks, corners), _outward(nets, ranks).reshape(count, -1)
    across, scores = np.full(count, ABSENT), np.full(count, -2.0)
    for apart in range(1, MOST_AT_A_SIDE):
        first = np.flatnonzero(keys[apart:] == keys[:-apart])
        near, far = sides[first], sides[first + apart]
        score = -np.sum(ways[near] * ways[far], axis=1)
        if faces is not None:
            score += 4 * (
                (faces[near // 3] == faces[far // 3]) & ((ranks[near // 3] == 2) | (score > TANGENT))
            )
        for side, other in ((near, far), (far, near)):
            better = score > scores[side]
            across[side[better]], scores[side[better]] = other[better], score[better]
    scores[across[across] != np.arange(count)] = -2.0

    def partners_above(least: float) -> np.ndarray:
        known = own.partners.ravel()
        partners = np.where((known == ABSENT) & (scores > least), across // 3, known)
        return np.append(partners, [ABSENT] * 3).reshape(-1, 3).astype(np.int32)

    has_rim = bool((across[sides[ranks[sides // 3] == nets.shape[2] - 1]] == ABSENT).any())
    nets, ranks = np.concatenate([nets, nets[:1]]), np.append(ranks, np.uint8(0))
    return GivenModel(Patches(nets, ranks, ranks, partners_above(TANGENT)), partners_above(GENTLE), has_rim)


def from_patches(patches: Patches) -> GivenModel:
    """Of a mesh, on the host. They meet where their corners are the same."""
    places = patches.nets[:, :3].reshape(-1, patches.nets.shape[2])
    return _joined(patches, np.unique(places, axis=0, return_inverse=True)[1].reshape(-1, 3), None)


def from_cad(path: Path, space: int) -> GivenModel:
    model = read_cad(path, space)
    ranks = np.repeat(np.array([2, 1], np.uint8), [len(model.triangles), len(model.lines)])
    corners = np.vstack([model.triangles, model.lines[:, [0, 1, 1]]]).astype(np.int64)
    patches = Patches(
        np.ascontiguousarray(model.nets[..., :space]), ranks, ranks, np.full(corners.shape, ABSENT)
    )
    return _joined(patches, corners, np.concatenate([model.faces, model.curves]))
