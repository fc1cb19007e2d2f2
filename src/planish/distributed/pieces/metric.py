"""The metric of a job, in any of its forms, for any piece. One at vertices is always read in the input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from planish.compute import Device
from planish.distributed.contents import fields_in
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.overlap import Background
from planish.distributed.exchange.shard import ID, POINT, ROW, Shard, flagged, places_in, with_halo
from planish.distributed.exchange.team import Team
from planish.distributed.pieces.home import Frame, loaded
from planish.distributed.pieces.shell import Shell
from planish.distributed.pieces.tables import KIND, METRIC, open_input
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.fields.cellwise import centres_of
from planish.fields.source import Source
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.metric.curved import CurvedMetric, sagging_walls
from planish.metric.field import ISOTROPIC, MetricField, Probes, VertexMetric, field_name, metric_field
from planish.metric.gradation import limit_growth
from planish.metric.isotropic import as_rows, implied_isotropic
from planish.metric.layers import layer_vertices
from planish.metric.limits import Limits, clamp
from planish.metric.packing import pack, row_width, side_of
from planish.metric.stretching import deliberate_stretching

NONE, COMMON, FUNCTION, AT_VERTICES, CARRIED = (
    "none",
    "one value",
    "a function",
    "values at vertices",
    "carried",
)
MARGIN = 0.25  # of a cell: more than a facet sags, and some room for walks that leave the straight line
STRETCHING_RINGS = 4  # those that decide whether a vertex is at the core of a layer
SETTLED = 1.001  # a factor on a density that is not worth another exchange


def graded(
    team: Team, ids: np.ndarray, rows: np.ndarray, grade: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Let small sizes spread over all ranks, given how to do so on one."""
    shared = np.flatnonzero(Directory(team, ids).shared())
    directory, rows = Directory(team, ids[shared]), grade(rows)
    while True:
        own = rows[shared]
        rows[shared] = densest = directory.best(own, own[:, -1])
        if not team.any(changed := (densest[:, -1] > SETTLED * own[:, -1]).any()):
            return rows
        rows = grade(rows) if changed else rows


def grader(mesh: InputMesh | None, gradation: float) -> Callable[[np.ndarray], np.ndarray]:
    def grade(given: np.ndarray) -> np.ndarray:
        if mesh is None:
            return given
        limit_growth(mesh, rows := mesh.device.clone(mesh.device.borrow(given)), gradation)
        return mesh.device.fetch(rows)

    return grade


def source_for(mesh: InputMesh, under: Shard, shard: Shard) -> tuple[Source, np.ndarray]:
    """`mesh` is made of `under`, in which each cell of the shard is to look only among its own kind.

    For that it has one of those as an ancestor.
    """
    kinds, device = under.cells[KIND], mesh.device
    of_kind = np.zeros(1 + max(kinds.max(), shard.cells[KIND].max()), np.int32)
    of_kind[kinds] = np.arange(len(kinds))
    source = Source(device, mesh.background, device.borrow(kinds.astype(np.int64)), device.borrow(kinds))
    return source, of_kind.take(shard.cells[KIND])


def cells_under(source: Source, shard: Shard, ancestors: np.ndarray) -> Array:
    """For each vertex, a cell of the source to walk from: that at the centre of one of its own."""
    device, own = source.device, np.empty(len(shard.ids), np.int32)
    own[shard.rows] = np.arange(len(shard.rows), dtype=np.int32)[:, None]
    points, cells, parents = map(device.borrow, (shard.points, shard.rows[own], ancestors[own]))
    source.start_nearby(centres := centres_of(device, points, cells, parents))
    source.locate(centres)
    return centres.elements


class WholeMetric:
    """All its methods are collective. They keep the rows at the input's vertices in the column `METRIC`.

    Attributes:
        name: that of the vertex field which it is, if it is one.
        layers: flags on the home vertices that are in a boundary layer, if it is the mesh's own stretching.
    """

    def __init__(self, team: Team, mesh: Mesh | None, given: Any, limits: Limits | None = None) -> None:
        self._team, self._given, self._limits = team, given, limits
        self.layers: np.ndarray | None = None
        found = team.gather(self._examine(mesh, given) if mesh is not None and len(mesh.points) else None)
        forms = list(dict.fromkeys(each[:2] for each in found if each))
        if len(forms) > 1:
            kinds = " on one and ".join(form + " of sizes" * sizes for form, sizes in forms[:2])
            raise PlanishError(f"the metric must have the same form on all ranks, but is {kinds} on another")
        (self.form, self.isotropic), names = forms[0], {each[2] for each in found if each}
        self.name = names.pop() if len(names) == 1 else None
        if self.form == COMMON:
            self._given = next(each[3] for each in found if each)
            if not all(np.array_equal(each[3], self._given) for each in found if each):
                raise PlanishError("a metric that is one value must be the same on all ranks")
        elif self.form == FUNCTION and team.any(not callable(given)):
            raise PlanishError("a metric function must be given on all ranks, the empty ones too")

    @staticmethod
    def _examine(mesh: Mesh, given: Any) -> tuple[str, bool, str | None, Any]:
        name = field_name(mesh, given)
        values = given if name is None else mesh.point_data[name]
        if values is None or isinstance(values, str) or callable(values):
            return FUNCTION if callable(values) else NONE, False, None, None
        shape = tuple(values.shape) if hasattr(values, "shape") else np.shape(values)
        side, common = side_of(shape, len(mesh.points), mesh.cells.shape[1] - 1)
        return COMMON if common else AT_VERTICES, side == 1, name, on_host(values) if common else None

    def packed(self, device: Device, shard: Shard, order: np.ndarray) -> Shard:
        """Values at vertices are checked where the caller has them, in the `order` of `contents_of`."""
        if self.form != AT_VERTICES:
            return shard
        rows = np.empty((0, row_width(shard.points.shape[1])))
        if len(order):
            values = fields_in(shard.vertices)[self.name] if self.name else on_host(self._given)[order]
            points = device.borrow(shard.points)
            table = pack(device, values, points, lambda i: f"the vertex with the id {shard.ids[i]}")
            clamp(device, table, self._limits)
            rows = device.fetch(table)
        return shard.with_vertices({METRIC: rows})

    def evaluated(self, home: Shard, mesh: InputMesh | None) -> tuple[Shard, MetricField | None]:
        """With the rows of one value or of a function; and that field, on this rank's share."""
        if self.form not in (COMMON, FUNCTION):
            return home, None
        field = metric_field(mesh, self._given, self._limits) if mesh else None
        if len(forms := set(self._team.gather(field and field.isotropic)) - {None}) > 1:
            raise PlanishError("the metric function has returned both sizes and tensors; it must keep to one")
        self.isotropic, blank = forms.pop(), np.empty((0, row_width(home.points.shape[1])))
        return home.with_vertices({METRIC: field.device.fetch(field.rows) if field else blank}), field

    def implied(self, device: Device, home: Shard, frame: Frame, stretching: bool, sizes: bool) -> Shard:
        """For no metric: the `stretching` that is meant, if there is any; or else the mesh's `sizes`.

        With `sizes` it is then read in the input, and otherwise it stays with its vertices.
        """
        if self._team.any(isinstance(self._given, str) and self._given == ISOTROPIC) and not sizes:
            return home
        bare = Shard(
            {name: home.vertices[name] for name in (ID, POINT)},
            {name: home.cells[name] for name in (ROW, KIND)},
            home.boundary,
        )
        wide = with_halo(self._team, bare, STRETCHING_RINGS if stretching else 1)
        mesh, own = loaded(device, wide, frame), places_in(wide.ids, home.ids)
        found = deliberate_stretching(mesh) if mesh and stretching else None
        stretched = self._team.any(found is not None)
        if not (stretched or sizes):
            return home
        self.form, self.isotropic = AT_VERTICES if sizes else CARRIED, not stretched
        rows, layers = np.empty((0, row_width(home.points.shape[1]))), np.zeros(len(own), bool)
        if mesh:
            table = as_rows(mesh, implied_isotropic(mesh)) if found is None else found
            if found is not None and not sizes:
                layers = flagged(len(wide.ids), device.fetch(layer_vertices(mesh, found)))[own]
            clamp(device, table, self._limits)
            rows = device.fetch(table)[own]
        directory = Directory(self._team, home.ids)
        self.layers = directory.reduce(layers, np.logical_or)
        return home.with_vertices({METRIC: directory.best(rows)})

    def prepare(self, host: Device, home: Shard, shell: Shell) -> None:
        """Once the geometry is known."""
        self.sagging = None
        if self.form == AT_VERTICES:
            vertices = {name: home.vertices[name] for name in (ID, POINT, METRIC)}
            self._background = Background(
                self._team,
                host,
                Shard(vertices, {ROW: home.rows, KIND: home.cells[KIND]}, home.boundary),
                MARGIN,
            )
            device = shell.problem.input.device
            at_shell = MetricField(device, device.borrow(shell.shard.vertices[METRIC]), self.isotropic)
            self.sagging = sagging_walls(shell.problem.geometry, at_shell)

    def field_for(self, shard: Shard, mesh: InputMesh | None) -> tuple[MetricField | None, Array | None]:
        """For a piece, if there is one; and its vertices' background cells, if those are not its own."""
        under = self._background.under(shard) if self.form == AT_VERTICES else None
        if mesh is None or self.form == NONE:
            return None, None
        device, count = mesh.device, mesh.vertex_count
        if self.form == CARRIED:
            return MetricField(device, device.borrow(shard.vertices[METRIC])), None
        if under is None:
            return metric_field(mesh, self._given, self._limits), None
        background = open_input(device, Mesh(under.points, under.rows), [], mesh.box)
        flat = VertexMetric(background, device.borrow(under.vertices[METRIC]), self.isotropic)
        field = CurvedMetric(flat, *self.sagging) if self.sagging else flat
        source, ancestors = source_for(background, under, shard)
        cells = cells_under(source, shard, ancestors)
        field.rows = device.empty((count, flat.rows.shape[1]), np.float64)
        field.sample(Probes(device.full(count, 1, np.uint8), mesh.points, cells, field.rows), count)
        return field, cells
