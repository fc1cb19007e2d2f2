"""The one mesh that the passes change, and what kernels read of it."""

import copy
from typing import Any, NamedTuple, cast

import numpy as np

from planish.compute import Table, device_function, device_function_or_none, kernel
from planish.compute.primitives import Row, entry, take, widen
from planish.compute.teams import own_part, team_min
from planish.domain.attributes import COMPUTED, ELEMENTS, INHERITED, VERTICES, Attribute, Column, as_column
from planish.domain.input import Triangulation
from planish.memory import Array
from planish.numerics.simplex import shape, spokes_of, spokes_to
from planish.numerics.tensors import squared_length
from planish.topology.elements import ABSENT, is_cell
from planish.topology.orbits import Periodic
from planish.topology.ordering import reordered
from planish.topology.stars import Stars, Topology, others_at, star

# A vertex's classification is the dimension of the corner, curve, face or region that it must stay on.
FIXED, ON_CURVE, ON_FACE = 0, 1, 2

# The share of the usual spare room that a surface's tables get. It has half a vertex for each cell, where a
# volume has a sixth, and its vertices are as large.
SURFACE_ROOM = 0.3

POINTS = Attribute("points", VERTICES, np.float64, COMPUTED)
CLASSIFICATION = Attribute("classification", VERTICES, np.uint8, COMPUTED)  # FIXED too if it is constrained
METRIC = Attribute("metric", VERTICES, np.float64, COMPUTED)
ISOTROPIC_METRIC = Attribute("isotropic metric", VERTICES, np.float64, COMPUTED)  # 1/h², in place of METRIC
BACKGROUND_CELLS = Attribute("background cell", VERTICES, np.int32, INHERITED)  # an input cell to walk from
# An ancestor in the input. On a curved boundary, the facet of the same face or curve under the element.
PARENTS = Attribute("parent", ELEMENTS, np.int32, INHERITED)
# Of a periodic mesh; see `Periodic`.
SIDES = Attribute("periodic side", ELEMENTS, np.int32, INHERITED)
IMAGES = Attribute("periodic images", VERTICES, np.int32, ABSENT, names_vertices=True)
LEADERS = Attribute("periodic leader", VERTICES, np.int32, ABSENT, names_vertices=True)


class Tables(NamedTuple):
    points: Table
    metric: Table  # or None
    isotropic: Table  # or None
    stars: Stars
    classification: Table
    periodic: Any  # a `Periodic`, or None


@kernel
def _fix(vertex: int, flags: Table, unless: int, classification: Table) -> None:
    if flags[vertex] != unless:
        classification[vertex] = FIXED


class WorkingMesh(Triangulation):
    """Elements, their stars, and a table of attributes. `work[attribute]` is an array."""

    points = cast(Any, property(lambda self: self.attributes[POINTS]))
    classification: Array = cast(Any, property(lambda self: self.attributes[CLASSIFICATION]))
    metric: Array | None = cast(Any, property(lambda self: self.attributes.get(METRIC)))
    isotropic: Array | None = cast(Any, property(lambda self: self.attributes.get(ISOTROPIC_METRIC)))

    def __init__(self, topology: Topology, rotations: Array | None = None) -> None:
        """`rotations` are those of the periodic motions."""
        self.topology, self.rotations = topology, rotations
        self.attributes: dict[Attribute, Array] = {}
        self.untangled = False  # as far as `check_invariants` has seen

    def view(self) -> "WorkingMesh":
        """A mesh that shares this one's arrays until it is given others."""
        view = copy.copy(self)
        view.attributes = dict(self.attributes)
        return view

    def __getitem__(self, attribute: Attribute) -> Array:
        return self.attributes[attribute]

    @property
    def periodic(self) -> Periodic | None:
        if self.rotations is None:
            return None
        images = as_column(self[IMAGES], self[IMAGES].dtype)
        return Periodic(images.width, self.rotations, self[SIDES], images.words, self[LEADERS])

    @property
    def tables(self) -> Tables:
        metrics = self.metric, self.isotropic
        return Tables(self.points, *metrics, self.stars, self.classification, self.periodic)

    def _room(self, attribute: Attribute) -> int:
        return len(self.stars.spans if attribute.on == VERTICES else self.elements)

    def add(self, attribute: Attribute, values: Array | None = None) -> None:
        """Give the attribute a copy of `values`. Rows beyond those are as new ones."""
        device, room = self.device, self._room(attribute)
        if values is None:
            self.attributes[attribute] = attribute.filled_from(device.empty(room, attribute.dtype), 0)
        else:
            self.attributes[attribute] = attribute.grown(device, values, room)

    def columns(self, on: str, rule: str) -> tuple[Column, ...] | None:
        """The attributes that are INHERITED, whose rows must be whole 32-bit words, or AVERAGED."""
        word = np.dtype(np.int32 if rule == INHERITED else np.float64)
        chosen = (array for each, array in self.attributes.items() if each.new == rule and each.on == on)
        return tuple(as_column(array, word) for array in chosen) or None

    def _thrifty(self, growth: float) -> float:
        return 1 + SURFACE_ROOM * (growth - 1) if self.is_surface else growth

    def reserve(self, vertices: int, elements: int, growth: float) -> None:
        """See that so many more of each fit. Tables that must grow do so by the factor `growth`."""
        before, growth = self.stars, self._thrifty(growth)
        self.topology.reserve_elements(elements, growth)
        self.topology.reserve_vertices(vertices, growth)
        for attribute, array in self.attributes.items() if self.stars is not before else ():
            if len(array) < (room := self._room(attribute)):
                self.attributes[attribute] = attribute.grown(self.device, array, room)

    def reorder(self, vertices: Array, box: np.ndarray, growth: tuple[float, float, float]) -> Array:
        """Keep only these vertices, as `reordered` does, and return the old number of each."""
        change = reordered(self.topology, self.points, vertices, box, tuple(map(self._thrifty, growth)))
        self.topology = change.topology
        for attribute, array in self.attributes.items():
            self.attributes[attribute] = attribute.permuted(array, change, self._room(attribute))
        return change.vertex_new_to_old

    def holding(self, flags: Array, unless: int = 0) -> "WorkingMesh":
        """A view of this mesh in which vertices are fixed, `unless` their flag has that value."""
        view = self.view()
        view.add(CLASSIFICATION, self.classification)
        self.device.run(_fix, self.vertex_count, flags, unless, view.classification)
        return view


@device_function_or_none
def metric_at(metric: Table, vertex: int) -> Row:
    return metric[vertex]


@device_function
def isotropic_at(isotropic: Table, vertex: int) -> float:
    if isotropic is None:
        return 1.0
    return isotropic[vertex]


@device_function
def squared_at(mesh: Tables, vertex: int, edge: Row) -> float:
    """The squared length of an edge, by the metric or the size at one vertex."""
    return squared_length(metric_at(mesh.metric, vertex), edge) * isotropic_at(mesh.isotropic, vertex)


@device_function
def densest(metric: Table, vertices: Row) -> int:
    """The vertex whose metric has the largest determinant. The order of the vertices does not matter."""
    last = len(metric[0]) - 1
    best = widen(vertices[0])
    most = entry(metric, best, last)
    for vertex in vertices[1:]:
        value = entry(metric, vertex, last)
        denser = (value > most) | ((value == most) & (vertex < best))
        best, most = (vertex if denser else best), (value if denser else most)
    return best


@device_function_or_none
def cell_metric(metric: Table, vertices: Row) -> Row:
    """The metric in which a cell's shape is measured."""
    return metric[densest(metric, vertices)]


@device_function_or_none
def corner_metric(metric: Table, vertex: int, own: Row, rest: Row) -> Row:
    """The `cell_metric` if `vertex` had the metric `own`, in a cell whose other vertices are `rest`."""
    rival = densest(metric, rest)
    theirs = metric[rival]
    return own if (own[-1] > theirs[-1]) | ((own[-1] == theirs[-1]) & (vertex < rival)) else theirs


@device_function
def cell_shape(points: Table, metric: Table, cell: Row) -> float:
    return shape(spokes_of(take(points, cell)), cell_metric(metric, cell))


@device_function
def worst_shape_at(mesh: Tables, vertex: int, point: Row, own: Row) -> float:
    """Of the vertex's cells, if it were at `point` with the metric `own`."""
    worst = 1.0
    for place in own_part(star(mesh.stars, vertex)):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            spokes = spokes_to(point, take(mesh.points, rest))
            worst = min(worst, shape(spokes, corner_metric(mesh.metric, vertex, own, rest)))
    return team_min(worst)
