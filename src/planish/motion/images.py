"""Periodic walls that meet a body, and slide with it all alike. They are found on the host."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device
from planish.compute.rows import as_type, gather, scatter
from planish.domain.constraints import FREE, LAYER
from planish.memory import Array
from planish.problem import Problem
from planish.topology.elements import ABSENT


class Images(NamedTuple):
    vertices: Array
    leaders: Array
    rotations: np.ndarray  # from each one's leader

    def follow_leaders(self, device: Device, shifts: Array) -> None:
        own = np.matvec(self.rotations, device.fetch(gather(device, shifts, self.leaders)))
        scatter(device, device.borrow(own), self.vertices, shifts)


def sliding_images(problem: Problem, adjoining: np.ndarray, curved: Array) -> Images | None:
    """The orbits of which every vertex is among the `adjoining`, and is free to slide on something flat."""
    if not (periodicity := problem.periodicity):
        return None
    device = problem.input.device
    leaders, images, motions = map(
        device.fetch, (periodicity.leaders, periodicity.images, periodicity.rotations)
    )
    own, reasons = device.fetch(problem.geometry.classification), device.fetch(problem.constraints.vertices)
    free = (own == own[leaders]) & np.isin(reasons, (FREE, LAYER)) & (device.fetch(curved) == 0)
    free &= np.isin(np.arange(len(free)), adjoining)
    vertices = np.flatnonzero((leaders != ABSENT) & ~np.isin(leaders, leaders[~free]))
    if not len(vertices):
        return None
    rotations, known = np.tile(motions[-1], (len(vertices), 1, 1)), leaders[vertices] == vertices
    for _ in range(problem.input.space):  # as far as the opposite corner of a box
        for rotation, image in zip(motions, images[vertices].T, strict=False):
            reached = np.flatnonzero(known & (image != ABSENT))
            rows = np.searchsorted(vertices, image[reached])
            new = ~known[rows]
            rotations[rows[new]], known[rows] = rotation @ rotations[reached[new]], True
    return Images(
        as_type(device, vertices, np.int32), as_type(device, leaders[vertices], np.int32), rotations
    )
