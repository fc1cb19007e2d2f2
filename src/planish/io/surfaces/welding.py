"""Find the copies of a vertex among the corners of a surface's faces.

Nearness alone does not make a copy, as small features and narrow gaps are near too. Copies also lie on open
edges, and are much closer to each other than to their neighbours. Each search returns, for each vertex,
the lowest vertex that it is a copy of.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planish.io.ragged import distinct
from planish.io.surfaces.precision import Precision
from planish.mesh.blocks import edge_keys

SKEW = np.sqrt([0.2, 0.3, 0.5])  # a direction along which no two vertices of a grid are level
# Shares of a vertex's shortest edge: the most that the last digit, and that noise, may part it from a copy.
MOST_STEP, MOST_NOISE = 0.25, 0.01
NEEDLE = 1e-4  # the width over the length of a face whose short edge may be one vertex
FOLDED = 0.999  # the cosine of the angle below which two faces lie on one another


class Sides(NamedTuple):
    """The edges of faces, once for each face."""

    starts: np.ndarray
    ends: np.ndarray
    apexes: np.ndarray  # the face's next corner


def sides_of(faces: Sequence[np.ndarray]) -> Sides:
    return Sides(*(np.concatenate([np.roll(rows, -k, axis=1).ravel() for rows in faces]) for k in range(3)))


def edge_counts(sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the edges, and how many faces each has."""
    keys = np.sort(edge_keys(sides.starts, sides.ends))
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    return keys[firsts], np.diff(firsts, append=len(keys))


def ends_of(keys: np.ndarray) -> np.ndarray:
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


class Outline(NamedTuple):
    """A surface as the searches for copies see it."""

    points: np.ndarray
    sides: Sides
    lengths: np.ndarray  # of the sides
    open_keys: np.ndarray  # of the edges with one face
    on_border: np.ndarray  # for each vertex, whether it is on such an edge


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def outline_of(points: np.ndarray, faces: Sequence[np.ndarray]) -> Outline:
    sides, on_border = sides_of(faces), np.zeros(len(points), bool)
    keys, counts = edge_counts(sides)
    on_border[ends_of(open_keys := keys[counts == 1])] = True
    lengths = lengths_of(points.take(sides.ends, axis=0) - points.take(sides.starts, axis=0))
    return Outline(points, sides, lengths, open_keys, on_border)


def _lowest_linked(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    roots = np.arange(count, dtype=np.int32)
    while (apart := roots[first] != roots[second]).any():
        first, second = roots[first[apart]], roots[second[apart]]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return roots


def equal_copies(outline: Outline) -> np.ndarray:
    roots, border = np.arange(len(outline.points), dtype=np.int32), np.flatnonzero(outline.on_border)
    if len(border):
        firsts, kinds = distinct(list(outline.points[border].T.copy()))
        roots[border] = border[firsts[kinds]]
    return roots


def needle_ends(outline: Outline, full: Precision, given: Precision) -> np.ndarray:
    """The ends of edges without length, as at a pole. The wall of a thin closed plate is no such edge."""
    points, lengths = outline.points, outline.lengths
    short = np.flatnonzero(lengths <= given.length)
    starts, ends, apexes = (vertices[short] for vertices in outline.sides)
    slender = lengths[short] <= NEEDLE * lengths_of(points[apexes] - points[ends])
    loose = outline.on_border[starts] & outline.on_border[ends] & (lengths[short] <= given.noise)
    one = slender & (loose | (lengths[short] <= full.length))
    return _lowest_linked(len(points), starts[one], ends[one])


def _near_pairs(points: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """The pairs of rows that are, along every axis, within the reach of both."""
    skew = SKEW[: points.shape[1]]
    heights = (points - points[0]) @ skew
    order = np.argsort(heights)
    heights, points, reaches = heights[order], points[order], reaches[order]
    stops = np.searchsorted(heights, heights + 2 * reaches @ skew, "right")
    pairs, own, step = [np.empty((0, 2), int)], np.arange(len(points)), 1
    while len(own := own[own + step < stops[own]]):
        gaps = np.abs(points[own + step] - points[own])
        near = own[(gaps <= np.minimum(reaches[own], reaches[own + step])).all(axis=1)]
        pairs.append(order[np.column_stack([near, near + step])])
        step += 1
    return np.concatenate(pairs)


def near_copies(outline: Outline, precision: Precision) -> np.ndarray:
    (points, sides, lengths, _, on_border), count = outline, len(outline.points)
    if not len(border := np.flatnonzero(on_border)):
        return np.arange(count, dtype=np.int32)
    shortest = np.full(count, np.inf)
    for vertices in sides[:2]:
        np.minimum.at(shortest, vertices, lengths)
    room = shortest[border, None]
    reaches = np.minimum(1.5 * precision.steps, MOST_STEP * room) + np.minimum(
        precision.noise, MOST_NOISE * room
    )
    roots = _lowest_linked(count, *border[_near_pairs(points[border], reaches)].T)
    # A chain of near vertices must not reach from one end of an edge to the other.
    return np.where(
        lengths_of(points[roots] - points) < shortest / 2, roots, np.arange(count, dtype=np.int32)
    )


def seam_copies(outline: Outline, precision: Precision) -> np.ndarray:
    """The `near_copies` that join two open edges, unless those are of sheets that lie on one another."""
    points, roots = outline.points, near_copies(outline, precision)
    if (roots == (own := np.arange(len(points), dtype=np.int32))).all():
        return roots
    is_open = np.isin(edge_keys(*outline.sides[:2]), outline.open_keys)
    starts, ends, apexes = (vertices[is_open] for vertices in outline.sides)
    along, inward = points[ends] - points[starts], points[apexes] - points[starts]
    with np.errstate(invalid="ignore", divide="ignore"):
        inward -= along * (np.einsum("ij,ij->i", inward, along) / lengths_of(along) ** 2)[:, None]
        inward /= lengths_of(inward)[:, None]
    order = np.argsort(keys := edge_keys(roots[starts], roots[ends]), kind="stable")
    keys, inward = keys[order], inward[order]
    joined = (keys[1:] == keys[:-1]) & ~(np.einsum("ij,ij->i", inward[1:], inward[:-1]) > FOLDED)
    return np.where(np.isin(roots, ends_of(keys[1:][joined])), roots, own)
