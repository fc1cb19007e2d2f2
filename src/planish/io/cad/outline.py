"""What is taken from OpenCASCADE: the curves and faces of a model, with a coarse tessellation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Chart(NamedTuple):
    """A surface over a rectangle of parameters. A curve is one that does not depend on the second."""

    on_grid: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the points, with shape (len(u), len(v), 3)
    breaks: tuple[np.ndarray, np.ndarray]  # of each parameter; it is analytic between them


class Curve(NamedTuple):
    number: int
    chart: Chart
    ends: tuple[int, int]  # CAD vertices
    parameters: np.ndarray  # of the tessellation's vertices, the ends included
    straight: bool
    seam: bool


class Face(NamedTuple):
    chart: Chart
    parameters: np.ndarray  # (n, 2), of its nodes
    triangles: np.ndarray
    borders: list[tuple[int, np.ndarray]]  # a place in the list of curves, and the nodes along that curve
    poles: list[tuple[int, np.ndarray]]  # a CAD vertex, and the nodes of an edge that has shrunk to it
    reversed: bool
    plane: np.ndarray | None  # a point and the unit normal
    extruded: bool


class Outline(NamedTuple):
    vertices: np.ndarray
    curves: list[Curve]
    faces: list[Face]
