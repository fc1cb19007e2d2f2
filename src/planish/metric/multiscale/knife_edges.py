"""Finer cells at knife edges: a trailing edge, or the tip of a crack.

A solution is singular there, which a Hessian that is fitted over a few cells underrates. And the flow leaves
a wing at its trailing edge, so the few cells there decide the circulation of the whole.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import add_scaled, contains, sub, widen
from planish.domain.input import InputMesh
from planish.geometry.wall_edges import angle_in
from planish.memory import Array
from planish.metric.layers import two_shortest
from planish.metric.limits import free_along
from planish.metric.multiscale.bodies import find_body
from planish.metric.multiscale.normalisation import gain_for
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import others_at, row_at, star

KNIFE = math.radians(300)  # that the cells fill round an edge
FINER = 3.0  # sizes across such an edge, beyond what the walls of a body get
FINEST = 1e-6  # of the body: each round would shrink the cells there again, and below this that gains nothing


@device_function
def is_knife(mesh: Background, a: int, b: int) -> bool:
    """Of an edge; or in 2D of a vertex, which is given twice."""
    angle, unpaired = 0.0, 0
    for place in star(mesh.stars, a):
        row = widen(row_at(mesh.stars, place))
        if is_cell(row) and contains(row, b):
            angle += angle_in(mesh.points, row, a, b)
            for corner in row:
                unpaired ^= corner if corner != a and corner != b else 0
    return angle > KNIFE and unpaired != 0  # in a closed ring, as at an interface, each corner comes twice


@kernel
def _mark_corners(i: int, mesh: Background, vertices: Table, marks: Table) -> None:
    marks[i] = is_knife(mesh, widen(vertices[i]), widen(vertices[i]))


def has_trailing_edge(mesh: InputMesh) -> bool:
    """Whether a mesh in 2D has a body in a far field, with a knife edge."""
    if not (body := find_body(mesh)):
        return False
    marks = mesh.device.empty(len(body.vertices), np.uint8)
    mesh.device.run(_mark_corners, len(marks), mesh.background, body.vertices, marks)
    return bool(mesh.device.fetch(marks).any())


@kernel
def _sharpen(vertex: int, mesh: Background, gain: float, finest: float, curvatures: Table) -> None:
    point, tensor = mesh.points[vertex], curvatures[vertex]
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        for other in rest:
            end = vertex if len(point) == 2 else widen(other)
            if not is_cell(rest) and other != ABSENT and is_knife(mesh, vertex, end):
                if distance(point, mesh.points[two_shortest(mesh, vertex)[0]]) < finest:
                    return
                across = free_along(tensor, sub(mesh.points[end], point))
                curvatures[vertex] = add_scaled(tensor, across, gain)
                return


def sharpen_knife_edges(mesh: InputMesh, curvatures: Array, norm: float, extent: float) -> None:
    """Raise the curvatures in place. `extent` is that of the body, or else of the domain."""
    gain = gain_for(FINER, 2, norm, mesh.dimension)
    mesh.device.run(_sharpen, len(curvatures), mesh.background, gain - 1.0, FINEST * extent, curvatures)
