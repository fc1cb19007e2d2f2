"""`planish.quality`."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, reduce
from planish.compute.rows import as_type, gather, select_between
from planish.domain.changes import cell_sizes
from planish.domain.input import load
from planish.domain.materials import find_materials
from planish.domain.options import QUALITY_COST, Options
from planish.domain.scoring import cells_below, rate, score, shapes_of
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.mesh.parts import material_tags
from planish.metric.field import field_name, metric_field
from planish.metric.packing import pack
from planish.numerics.quadratic import Nodes
from planish.numerics.simplex import FLAT
from planish.report.edges import LONGEST, SHORTEST, edge_lengths
from planish.report.faces import FaceMeasures, measure_faces
from planish.report.measures import CellMeasures, measure_cell, measure_jacobian, turn_folded
from planish.report.soundness import Soundness, soundness_of
from planish.report.text import TITLES
from planish.smoothing.patch import score_lipnikov
from planish.topology.facing import find_facing

CELL_MEASURES = ("mean_ratio", "lipnikov", "size", *CellMeasures._fields, *FaceMeasures._fields)


class BadCell(NamedTuple):
    cell: int
    position: tuple[float, ...]
    quality: float


class Range(NamedTuple):
    min: float
    mean: float
    max: float


def _measure(name: str, doc: str) -> Any:
    return property(lambda self: self.input.hand_back(self.array(name)), doc=doc)


class Quality:
    """The measures of a mesh as it was when `quality` was called. Each is computed when first asked for.

    Arrays have one value for each cell, and are of the kind that `mesh.points` is.
    """

    def __init__(self, device: Device, mesh: Mesh, metric: Any = None, materials: str | None = None) -> None:
        self.mesh, self._materials = mesh, materials
        self._tags = material_tags(mesh, materials)
        self.input, self._device = (
            load(device, Mesh(mesh.points, mesh.cells, mid_nodes=mesh.mid_nodes, source=mesh.source)),
            device,
        )
        self._nodes = None if mesh.mid_nodes is None else self.input.mid_nodes.nodes
        self.measures = CELL_MEASURES + ("scaled_jacobian",) * (self._nodes is not None)
        self.titles = {
            name: title for name, title in TITLES.items() if name in (*self.measures, "edge_length")
        }
        if isinstance(metric, str) and (name := field_name(mesh, metric)) is not None:
            metric = mesh.point_data[name]
        field = metric_field(self.input, metric)
        self._metric = field.rows if field else None
        self.has_metric, self.device = self._metric is not None, device.description
        self._arrays: dict[str, Array] = {}

    mean_ratio = _measure("mean_ratio", "The mean ratio: 1 if regular, 0 if flat, below if inverted.")
    values = mean_ratio
    scaled_jacobian = _measure(
        "scaled_jacobian", "The least Jacobian over the straight cell's; below 0 if folded."
    )
    lipnikov = _measure("lipnikov", "The Lipnikov quality. Under a metric it scores size as well as shape.")
    size = _measure("size", "The area or volume.")
    min_angle = _measure("min_angle", "The smallest angle in degrees; in a tetrahedron, between faces.")
    max_angle = _measure("max_angle", "The largest angle in degrees.")
    aspect_ratio = _measure("aspect_ratio", "The aspect ratio, as OpenFOAM defines it.")
    non_orthogonality = _measure("non_orthogonality", "The largest of the inner facets', in degrees.")
    skewness = _measure("skewness", "The largest of the facets', as OpenFOAM defines it.")
    size_jump = _measure("size_jump", "The largest ratio of sizes, big to small, with a neighbour.")
    edge_length = _measure("edge_length", "One length for each edge, in the metric if there is one.")

    def array(self, name: str) -> Array:
        """A measure, where it was computed."""
        if name not in self._arrays:
            self._arrays.update(self._compute(name))
        return self._arrays[name]

    def fetch(self, name: str) -> np.ndarray:
        """A measure, on the host."""
        return self._device.fetch(self.array(name))

    def _compute(self, name: str) -> dict[str, Array]:
        device, work, count = self._device, self.input, self.input.cell_count
        if name == "edge_length":
            return {name: edge_lengths(work, self._metric)}
        if name == "mean_ratio":
            ratios = _mean_ratios(device, work.points, self._metric, work.elements[:count], signed=True)
            return {name: self._with_folds(ratios)}
        if name == "scaled_jacobian" and self._nodes is None:
            return {
                name: device.borrow(np.where(device.fetch(shapes_of(work, None)[:count]) > FLAT, 1.0, -1.0))
            }
        if name in CellMeasures._fields:
            own = CellMeasures(*(device.empty(count, np.float64) for _ in CellMeasures._fields))
            device.run(measure_cell, count, work.points, work.elements, own)
            return own._asdict()
        if name in FaceMeasures._fields:
            faces = FaceMeasures(*(device.empty(count, np.float64) for _ in FaceMeasures._fields))
            sizes = self.array("size") if self._nodes is None else self._sizes(None)
            facing = find_facing(device, work.stars, work.vertex_count, count)
            device.run(measure_faces, count, work.points, work.elements, facing, sizes, faces)
            return faces._asdict()
        if name == "size":
            return {name: self._sizes(self._nodes)}
        values = device.empty(count, np.float64)
        if name == "lipnikov":
            device.run(score_lipnikov, count, work.points, self._metric, work.elements, values)
        elif name == "scaled_jacobian":
            device.run(measure_jacobian, count, work.points, self._nodes, values)
        else:
            raise PlanishError(f"there is no measure {name!r}; there are {', '.join(self.measures)}")
        return {name: values}

    def _sizes(self, nodes: Nodes | None) -> Array:
        return cell_sizes(self._device, self.input.points, self.input.cells, nodes)

    def _with_folds(self, values: Array) -> Array:
        if self._nodes is not None:
            self._device.run(turn_folded, self.input.cell_count, self.array("scaled_jacobian"), values)
        return values

    def range_of(self, name: str) -> Range:
        """The least, mean and greatest value of a measure."""
        return _range(self._device, self.array(name))

    @cached_property
    def _ratios(self) -> Range:
        return self.range_of("mean_ratio")

    @property
    def min(self) -> float:
        """The mean ratio of the worst cell."""
        return self._ratios.min

    @property
    def mean(self) -> float:
        """The mean of the cells' mean ratios."""
        return self._ratios.mean

    @cached_property
    def unit(self) -> float | None:
        """The share of edges whose length in the metric is from 1/√2 to √2; None without a metric."""
        if not self.has_metric:
            return None
        lengths = self.array("edge_length")
        return len(select_between(self._device, lengths, SHORTEST, LONGEST)) / len(lengths)

    @cached_property
    def inverted(self) -> int:
        """How many cells are flat, folded, or turned against their neighbours."""
        return len(cells_below(self.input, self._with_folds(shapes_of(self.input, None)), FLAT))

    @cached_property
    def soundness(self) -> Soundness:
        """The next three counts together."""
        return soundness_of(self.input, self.mesh)

    @property
    def open_edges(self) -> int:
        """How many edges have only one triangle. A closed surface and a volume have none."""
        return self.soundness.open_edges

    @property
    def non_manifold_edges(self) -> int:
        """How many edges of a surface, or of a volume's boundary, have more than two triangles."""
        return self.soundness.non_manifold_edges

    @property
    def crossings(self) -> int:
        """How many triangles of a surface, or facets of the boundary, pass through another."""
        return self.soundness.crossings

    @cached_property
    def material_sizes(self) -> dict[int | None, float]:
        """The area or volume for each tag. A mesh without materials has the one key None."""
        sizes = self.fetch("size")
        if self._tags is None:
            return {None: float(sizes.sum())}
        tags = on_host(self._tags).reshape(-1)
        tagged = Mesh(self.mesh.points, self.mesh.cells, tags=tags, groups=self.mesh.groups)
        if find_materials(self._device, tagged, None) is None:
            return {int(tags[0]) if tags[0] == tags[-1] else None: float(sizes.sum())}
        # Materials come in long runs, so only one tag of each run needs to be sorted.
        starts = np.flatnonzero(np.r_[True, tags[1:] != tags[:-1]])
        names, runs = np.unique(tags[starts], return_inverse=True)
        totals = np.bincount(runs, np.add.reduceat(sizes, starts))
        return dict(zip(names.tolist(), totals.tolist(), strict=True))

    @cached_property
    def _material_names(self) -> dict[int | None, list[str]]:
        names: dict[int | None, list[str]] = {}
        for group in self.mesh.groups if self._materials is None else ():
            if group.name and group.dimension == self.input.dimension:
                names.setdefault(group.tag, []).append(group.name)
        return names

    def material_name(self, tag: int | None) -> str:
        """The names of the groups with this tag, or nothing."""
        return ", ".join(self._material_names.get(tag, ()))

    def worst(self, count: int = 10, by: str = "mean_ratio") -> list[BadCell]:
        """The cells of the lowest mean ratio, or of another measure, the worst first, with their centres."""
        if not isinstance(count, (int, np.integer)) or count < 0:
            raise PlanishError(f"count must be a whole number that is not negative, not {count!r}")
        values = self.fetch(by)
        if not (count := min(count, len(values))):
            return []
        bar = np.partition(values, count - 1)[count - 1]
        cells = np.r_[np.flatnonzero(values < bar), np.flatnonzero(values == bar)[:count]]
        cells = cells[np.argsort(values[cells], kind="stable")[:count]]
        rows = zip(cells.tolist(), self.corners(cells).mean(axis=1).tolist(), strict=True)
        return [BadCell(cell, tuple(centre), float(values[cell])) for cell, centre in rows]

    def corners(self, cells: Any) -> np.ndarray:
        """The coordinates of a few cells' vertices."""
        device = self._device
        rows = gather(device, self.input.elements, device.borrow(np.asarray(cells, np.int32)))
        return device.fetch(gather(device, self.input.given, rows.reshape(-1))).reshape(*rows.shape, -1)

    def cell_data(self) -> dict[str, Any]:
        """Every measure of the cells by its name, to add to a mesh's `cell_data`."""
        return {name: getattr(self, name) for name in self.measures}

    def summary(self, worst: int = 5) -> dict[str, Any]:
        """All the figures, as plain numbers, lists and dicts."""
        sizes = self.material_sizes
        return {
            "cells": self.input.cell_count,
            "vertices": self.input.vertex_count,
            "min": self.min,
            "mean": self.mean,
            "inverted": self.inverted,
            **self.soundness._asdict(),
            "unit": self.unit,
            "measures": {name: self.range_of(name)._asdict() for name in (*self.measures, "edge_length")},
            "materials": [{"tag": tag, "name": self.material_name(tag), "size": sizes[tag]} for tag in sizes],
            "worst": [cell._asdict() for cell in self.worst(worst)],
        }

    def __repr__(self) -> str:
        parts = [f"mean ratio min {self.min:.3g}, mean {self.mean:.3g}"]
        parts += [f"{self.inverted} inverted"] * (self.inverted > 0)
        parts += [f"{self.unit:.1%} unit edges"] if self.unit is not None else []
        return f"<Quality of {self.input.cell_count} {cell_kind(self.mesh)}: {', '.join(parts)}>"


def cell_kind(mesh: Mesh) -> str:
    return "tetrahedra" if mesh.cells.shape[1] == 4 else "triangles"


def _mean_ratios(device: Device, points: Array, metric: Array | None, cells: Array, signed: bool) -> Array:
    ratios = device.empty(len(cells), np.float64)
    device.run(score, len(cells), points, metric, cells, ratios)
    device.run(rate, len(cells), ratios, cells.shape[1] - 1, signed)
    return ratios


def _range(device: Device, values: Array) -> Range:
    least, greatest = float(reduce(device, values, "min")), float(reduce(device, values, "max"))
    return Range(least, float(reduce(device, values, "sum")) / len(values), greatest)


def result_range(before: Quality, result: Mesh, metric: Any) -> Range:
    """The mean ratios of what a verb made of a mesh, under sizes or tensors at its vertices.

    A verb leaves no tangle, so this need not find how the cells are joined, and takes one pass.
    """
    device, width = before.input.device, before.input.space
    points = as_type(device, result.points[:, :width], np.float64)
    cells = as_type(device, result.cells, np.int32)
    rows = None if metric is None else pack(device, metric, points)
    return _range(device, _mean_ratios(device, points, rows, cells, signed=False))


def quality(
    mesh: Mesh,
    metric: Any = None,
    *,
    device: str = "auto",
    threads: int | None = None,
    materials: str | None = None,
) -> Quality:
    """Measure the cells of a mesh, which may be tangled.

    Args:
        metric: as for `smooth`. None and "isotropic" both stand for plain shape.
        device: "auto", "cpu", "cuda" or "cuda:N".
        threads: CPU threads; by default as many as the process has cores.
        materials: an integer cell field to sum the sizes by, in place of the tags.

    Raises:
        PlanishError: the mesh, the metric or an option cannot be used.
    """
    return Quality(Options(device, threads).device_for(mesh, QUALITY_COST), mesh, metric, materials)
