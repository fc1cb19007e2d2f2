"""The periodic facets of a working mesh, on the host, and the changes that they call for.

An orbit is a vertex or an edge with all its images. A change is made to a whole orbit or not at all.
"""

import itertools
from typing import NamedTuple

import numpy as np

from planish.adaptation.tuning import LONG, SHORT
from planish.mesh.periodicity import components

NEARLY_LONGEST = 0.9  # splitting a shorter edge of a facet than this share of its longest breeds flat ones
OBTUSE = -0.15  # the sum of the cosines opposite an edge, below which its other diagonal is the better
UNEVEN = 1.08  # a vertex may move along an edge that is this much longer than its mean edge
STRIDE = 0.7  # of that excess


class Wishes(NamedTuple):
    """One row for each edge of the orbits that ask for a change."""

    edges: np.ndarray
    orbits: np.ndarray
    urgency: np.ndarray  # equal within an orbit
    shares: np.ndarray  # the place on the edge, from its tail, that the change is about


class Seam:
    """Edges are directed, and each is there both ways round.

    Args:
        facets, images: the vertices of each facet, counted from 0, and those of its image in the same order.

    Attributes:
        edges_of, images_of: for each facet its edges, and the image of each.
    """

    def __init__(self, facets: np.ndarray, images: np.ndarray, vertex_count: int) -> None:
        tails, heads = np.array(list(itertools.permutations(range(facets.shape[1]), 2))).T
        own = facets[:, tails] * vertex_count + facets[:, heads]
        keys, numbers = np.unique(own, return_inverse=True)
        self.tails, self.heads = np.divmod(keys, vertex_count)
        self.edges_of = numbers.reshape(own.shape)
        self.images_of = np.searchsorted(keys, images[:, tails] * vertex_count + images[:, heads])
        self.reverse = np.searchsorted(keys, self.heads * vertex_count + self.tails)
        self._orbits = components(len(keys), self.edges_of.ravel(), self.images_of.ravel())
        self._undirected = np.minimum(self._orbits, self._orbits[self.reverse])
        self._vertex_orbits = components(vertex_count, facets.ravel(), images.ravel())
        self._sides = self.edges_of[:, tails < heads]
        self.lengths = np.zeros(len(keys))

    def _greatest(self, values: np.ndarray) -> np.ndarray:
        """Over each edge's orbit, both ways round."""
        most = np.full(len(values), -np.inf)
        np.maximum.at(most, self._undirected, values)
        return most[self._undirected]

    def set_lengths(self, lengths: np.ndarray) -> None:
        self.lengths = self._greatest(lengths)

    def _of_edges(self, wanted: np.ndarray, urgency: np.ndarray) -> Wishes:
        edges = np.flatnonzero(wanted & (self.tails < self.heads))
        return Wishes(edges, self._undirected[edges], urgency[edges], np.full(len(edges), 0.5))

    def _of_tails(self, wanted: np.ndarray, urgency: np.ndarray, shares: np.ndarray) -> Wishes:
        """Every image of the tail must have an image of the edge to go along."""
        images = np.bincount(self._vertex_orbits)[self._vertex_orbits]
        edges = np.flatnonzero(wanted & (np.bincount(self._orbits)[self._orbits] == images[self.tails]))
        return Wishes(edges, self._orbits[edges], urgency[edges], shares[edges])

    def splits(self) -> Wishes:
        """Long edges, each once it is about the longest of its facets."""
        rivals = np.zeros(len(self.lengths))
        np.maximum.at(rivals, self._sides, self.lengths[self._sides].max(axis=1, keepdims=True))
        wanted = (self.lengths > LONG) & (self.lengths >= NEARLY_LONGEST * self._greatest(rivals))
        return self._of_edges(wanted, np.log2(self.lengths))

    def collapses(self) -> Wishes:
        return self._of_tails(self.lengths < SHORT, -np.log2(self.lengths), np.ones(len(self.lengths)))

    def swaps(self) -> Wishes:
        """Delaunay's rule, in the metric."""
        lengths = self.lengths[self._sides]
        squares, product = lengths**2, lengths.prod(axis=1, keepdims=True)
        cosines = (squares.sum(axis=1, keepdims=True) - 2 * squares) * lengths / (2 * product)
        sums = np.bincount(self._sides.ravel(), cosines.ravel(), len(self.lengths))
        worst = self._greatest(sums + sums[self.reverse])
        return self._of_edges(worst < OBTUSE, -worst)

    def moves(self) -> Wishes:
        orbits = self._vertex_orbits[self.tails]
        means = np.bincount(orbits, self.lengths)[orbits] / np.bincount(orbits)[orbits]
        excess = 1 - means / self.lengths
        return self._of_tails(self.lengths > UNEVEN * means, excess, STRIDE * np.minimum(excess, 0.5))
