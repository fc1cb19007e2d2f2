"""A mesh on a device, in the form that the passes work on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from planish.compute import Device, Table, device_function, device_function_or_none
from planish.compute.primitives import Row, entry, take, widen
from planish.compute.teams import own_part, team_min
from planish.errors import PlanishError
from planish.memory import Array
from planish.numerics.simplex import shape, spokes_of, spokes_to
from planish.numerics.tensors import squared_length
from planish.topology.elements import MOST_ELEMENTS, is_cell, others
from planish.topology.stars import StarPool, Stars, star

# The freedom of a vertex is the dimension of the feature that it must stay on; inside, the mesh's own.
PINNED, ON_LINE, ON_FACE = 0, 1, 2

VERTEX_TABLES = "points", "freedom", "metric", "fineness", "homes", "offsets", "pending"


class Tables(NamedTuple):
    """What kernels read of a mesh."""

    points: Table
    metric: Table  # one row for each vertex, or None
    fineness: Table  # in place of a metric, 1/h² at each vertex; else None
    stars: Stars
    freedom: Table


@dataclass
class WorkMesh:
    """Arrays may have spare rows: the counts say how many are in use."""

    device: Device
    points: Array
    elements: Array
    pool: StarPool
    freedom: Array
    vertex_count: int
    element_count: int
    metric: Array | None = None
    fineness: Array | None = None
    homes: Array | None = None  # for each vertex, a cell of the background at or near it
    # With a recovered surface; see `Skin`.
    anchors: Array | None = None
    offsets: Array | None = None
    pending: Array | None = None

    @property
    def dimension(self) -> int:
        return self.elements.shape[1] - 1

    @property
    def is_surface(self) -> bool:
        return self.dimension < self.points.shape[1]

    @property
    def stars(self) -> Stars:
        return Stars(self.elements, self.pool.spans, self.pool.members)

    @property
    def tables(self) -> Tables:
        return Tables(self.points, self.metric, self.fineness, self.stars, self.freedom)

    def make_room(self, elements: int, growth: float = 1.0) -> None:
        """See that this many more elements fit the table, which grows by `growth` if it must grow."""
        needed = self.element_count + elements
        if needed > MOST_ELEMENTS:
            raise PlanishError(f"the mesh needs {needed:,} cells and facets; the limit is {MOST_ELEMENTS:,}")
        if needed > len(self.elements):
            self.elements = self.device.clone(self.elements, int(growth * needed))

    def map_vertex_tables(self, change: Callable[[Array], Array]) -> None:
        for name in VERTEX_TABLES:
            if (table := getattr(self, name)) is not None:
                setattr(self, name, change(table))

    def enter(self, elements: int) -> Array:
        """Take in the rows written after the last element, and return their vertices."""
        first, self.element_count = self.element_count, self.element_count + elements
        return self.pool.enter(self.elements, first, self.element_count, self.vertex_count)

    def truncate(self, kept: int) -> None:
        """Drop all but the first `kept` elements."""
        self.element_count = kept
        self.pool.forget_from(self.elements, kept)


@device_function_or_none
def metric_at(metric: Table, vertex: int) -> Row:
    return metric[vertex]


@device_function
def fineness_at(fineness: Table, vertex: int) -> float:
    if fineness is None:
        return 1.0
    return fineness[vertex]


@device_function
def squared_at(mesh: Tables, vertex: int, edge: Row) -> float:
    """The squared length of an edge, by the metric or the size at one vertex."""
    return squared_length(metric_at(mesh.metric, vertex), edge) * fineness_at(mesh.fineness, vertex)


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
        rest = others(mesh.stars.elements, widen(mesh.stars.members[place]))
        if is_cell(rest):
            spokes = spokes_to(point, take(mesh.points, rest))
            worst = min(worst, shape(spokes, corner_metric(mesh.metric, vertex, own, rest)))
    return team_min(worst)
