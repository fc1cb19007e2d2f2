"""`quality` for parts."""

from collections import defaultdict
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from planish.distributed.contents import NUMBER, contents_of
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.placement import Placement
from planish.distributed.exchange.shard import ID, POINT, ROW, Shard, count_in_rows, first_copies, with_halo
from planish.distributed.exchange.team import Team, together
from planish.distributed.part import Part
from planish.distributed.pieces.home import in_plane, with_kinds
from planish.distributed.pieces.metric import NONE, WholeMetric
from planish.distributed.pieces.tables import KIND, METRIC, lifted
from planish.distributed.signatures import like
from planish.domain.input import load
from planish.domain.options import QUALITY_COST
from planish.errors import PlanishError
from planish.mesh.mesh import Mesh
from planish.metric.field import MetricField
from planish.report import quality as serial
from planish.report.edges import LONGEST, SHORTEST, measure_edges
from planish.report.faces import FaceMeasures


class Quality:
    """The attributes are the same on all ranks, but for `values`. The methods are collective.

    Attributes:
        cells, vertices, inverted: counts.
        min, mean: of the mean ratio.
        unit: the share of edges of unit length; None without a metric.
        material_sizes: the area or volume for each tag.
        values: the mean ratio of each of this rank's cells.
    """

    def __init__(
        self, team: Team, part: Part, metric: Any, materials: str | None, device: str, threads: int | None
    ) -> None:
        placement, (contents, order), self._comm = (
            Placement(team, threads),
            contents_of(team, part),
            team.given,
        )
        (shard, frame), whole = in_plane(team, contents.shard), WholeMetric(team, part.mesh, metric)
        shard, kinds = with_kinds(team, whole.packed(placement.host, shard, order), contents, materials)
        first, self.cells = team.span(len(shard.rows))
        self._numbers = shard.cells.get(NUMBER, range(first, first + len(shard.rows)))
        self._device = placement.device(device, QUALITY_COST, shard.points.shape[1], self.cells)
        directory, self.device = Directory(team, shard.ids), team.first(self._device.description)
        self.vertices = team.sum(int(np.count_nonzero(directory.owners() == team.rank)))
        if METRIC not in shard.vertices and whole.form != NONE:
            shard = shard.select(np.arange(len(shard.rows)))
            mesh = Mesh(lifted(shard.points, frame.height), shard.rows)
            shard = whole.evaluated(shard, load(self._device, mesh) if len(shard.rows) else None)[0]
        vertices = {name: shard.vertices[name] for name in (ID, POINT, METRIC) if name in shard.vertices}
        self._shard, self.has_metric = Shard(vertices, {ROW: shard.rows}, shard.boundary), METRIC in vertices
        self._local = self._measured(self._shard)
        self.values = self.array("mean_ratio")
        self.min, self.mean, _ = self.range_of("mean_ratio")
        self.inverted = team.sum(self._local.inverted if self._local else 0)
        self.material_sizes = kinds.totals(team, materials, shard.cells[KIND], self.array("size"))
        self._material_names = defaultdict[int | None, list[str]](list)
        for group in contents.attributes["groups"] if materials is None else ():
            if group.name and group.dimension == shard.points.shape[1]:
                self._material_names[group.tag].append(group.name)
        self.unit = None
        if self.has_metric:
            lengths, copies = self._edge_lengths(team)
            counts: list[Any] = [
                [np.count_nonzero((each >= SHORTEST) & (each <= LONGEST)), len(each)]
                for each in (lengths, copies)
            ]
            unit, total = team.sum(np.subtract(counts[0], counts[1]))
            self.unit = float(unit / total)

    def _measured(self, shard: Shard) -> serial.Quality | None:
        if not len(shard.rows):
            return None
        metric = (
            MetricField(self._device, self._device.borrow(shard.vertices[METRIC]))
            if self.has_metric
            else None
        )
        return serial.Quality(self._device, Mesh(shard.points, shard.rows), metric)

    def _edge_lengths(self, team: Team) -> tuple[np.ndarray, np.ndarray]:
        """Of this rank's edges, and of those among them that a lower rank has too."""
        shard, device = self._shard, self._device
        shared = Directory(team, shard.ids).shared()
        cells = shard.rows[count_in_rows(shared, shard.rows) > 1]
        edges = np.sort(cells[:, list(combinations(range(cells.shape[1]), 2))].reshape(-1, 2), axis=1)
        keys = np.unique(edges[shared[edges].all(axis=1)] @ np.array([len(shared), 1], np.int64))
        edges = np.column_stack(np.divmod(keys, max(len(shared), 1))).astype(np.int32)
        edges = edges[~first_copies(team, shard.ids[edges])]
        if not self._local:
            return np.empty(0), np.empty(0)
        metric, lengths = (
            device.borrow(shard.vertices[METRIC]) if self.has_metric else None,
            device.empty(len(edges), np.float64),
        )
        device.run(
            measure_edges, len(edges), device.borrow(shard.points), metric, device.borrow(edges), lengths
        )
        return self._local.fetch("edge_length"), device.fetch(lengths)

    @cached_property
    def _with_neighbours(self) -> serial.Quality | None:
        with together(self._comm) as team:
            return self._measured(with_halo(team, self._shard, 1))

    def array(self, name: str) -> np.ndarray:
        """A measure of `planish.quality`, for each of this rank's cells."""
        with together(self._comm):
            if name not in serial.CELL_MEASURES:
                raise PlanishError(
                    f"there is no measure {name!r}; there are {', '.join(serial.CELL_MEASURES)}"
                )
            measured = self._with_neighbours if name in FaceMeasures._fields else self._local
            return measured.fetch(name)[: len(self._shard.rows)] if measured else np.empty(0)

    def range_of(self, name: str) -> serial.Range:
        """The least, mean and greatest value of a measure, or of "edge_length", over all ranks."""
        with together(self._comm) as team:
            values, copies = (
                self._edge_lengths(team) if name == "edge_length" else (self.array(name), np.empty(0))
            )
            own = (
                values.min(initial=np.inf),
                values.max(initial=-np.inf),
                values.sum() - copies.sum(),
                len(values) - len(copies),
            )
            least, most, sums, counts = zip(*team.gather(tuple(map(float, own))), strict=True)
            return serial.Range(min(least), sum(sums) / sum(counts), max(most))

    def worst(self, count: int = 10) -> list[serial.BadCell]:
        """The cells of the lowest mean ratio, the worst first, by `Part.numbers` or through the ranks."""
        with together(self._comm) as team:
            own = self._local.worst(count) if self._local else []
            own = [bad._replace(cell=int(self._numbers[bad.cell])) for bad in own]
            return sorted((bad for each in team.gather(own) for bad in each), key=lambda bad: bad.quality)[
                :count
            ]

    def summary(self, worst: int = 5) -> dict[str, Any]:
        """All the figures, as plain numbers, lists and dicts."""
        counts = "cells", "vertices", "min", "mean", "inverted", "unit"
        sizes, names = self.material_sizes, self._material_names
        return {name: getattr(self, name) for name in counts} | {
            "measures": {
                name: self.range_of(name)._asdict() for name in (*serial.CELL_MEASURES, "edge_length")
            },
            "materials": [{"tag": tag, "name": ", ".join(names[tag]), "size": sizes[tag]} for tag in sizes],
            "worst": [cell._asdict() for cell in self.worst(worst)],
        }

    def __repr__(self) -> str:
        unit = "" if self.unit is None else f", {self.unit:.1%} unit edges"
        return f"<Quality of {self.cells} cells: mean ratio min {self.min:.3g}, mean {self.mean:.3g}{unit}>"


@like(serial.quality)
def quality(team: Team, part: Part, **given: Any) -> Quality:
    """As `planish.quality`, over all ranks."""
    return Quality(team, part, **given)
