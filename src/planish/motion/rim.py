"""The vertices at which a body meets a flat wall, which a solver's displacement seldom keeps quite on it."""

import numpy as np

from planish.motion.body import Body, unit_normals
from planish.problem import Problem

SLIGHT_PULL = 0.3  # of the shortest edge at a vertex of the rim
SAME_PLANE = 1e-6  # the squared angle between two facets of one wall


class Rim:
    """Each step that pulled it off the wall would leave a crease there, which no vertex can slide across."""

    def __init__(self, problem: Problem, body: Body) -> None:
        mesh, device, space = problem.input, problem.input.device, problem.input.space
        moves, rows = body.flags(mesh.vertex_count), body.meeting(mesh)[:, :space]
        curved = device.fetch(problem.geometry.curved_vertices()) != 0
        rows = rows[(rows[:, -1] != rows[:, 0]) & ~(curved & ~moves)[rows].any(axis=1)]
        corners, moving = device.fetch(mesh.points)[rows], moves[rows]
        edges = np.roll(corners, 1, axis=1) - corners
        normals, facets = unit_normals(corners), np.nonzero(moving)[0]
        self._own, local = np.unique(np.searchsorted(body.vertices, rows[moving]), return_inverse=True)
        sums, self._reach = np.zeros((len(self._own), space, space)), np.full(len(self._own), np.inf)
        np.add.at(sums, local, normals[facets, :, None] * normals[facets, None])
        np.minimum.at(self._reach, local, SLIGHT_PULL * np.linalg.norm(edges, axis=2).min(axis=1)[facets])
        self._off_walls = np.linalg.pinv(sums, SAME_PLANE) @ sums

    def pulls(self, shifts: np.ndarray) -> tuple[np.ndarray, bool]:
        """The part of the body's shifts that takes the rim off its walls, and whether that is slight."""
        pulls = np.zeros(shifts.shape)
        pulls[self._own] = np.matvec(self._off_walls, shifts[self._own])
        return pulls, bool((np.linalg.norm(pulls[self._own], axis=1) < self._reach).all())
