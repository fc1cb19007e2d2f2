"""The mesh that `cut` returns: that of `adapt`, with the tags of the sides and the interface listed."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from planish.adaptation.compaction import live_vertices
from planish.adaptation.result import AdaptSummary, result
from planish.adaptation.state import ABOVE_ANY_SHAPE
from planish.compute import Device, Table, kernel
from planish.compute.primitives import dot
from planish.compute.rows import gather, scatter, select_between
from planish.cutting.crossings import CELL_SIDES, INSIDE, OUTSIDE
from planish.cutting.interface import interface_vertices, unlisted_facets, without_interface
from planish.cutting.layers.moves import points_on_chords
from planish.cutting.nearby import KeptSizes, kept_sizes
from planish.cutting.projection import LevelGeometry
from planish.cutting.sides import discard
from planish.cutting.stages import Cutting
from planish.cutting.tagging.tags import OLD_TAGS, TagPlan
from planish.cutting.tuning import AGREEING
from planish.domain.level_sets.parabolas import Samples, recover_gradients, with_neighbours
from planish.domain.scoring import cells_below
from planish.domain.working import FIXED, PARENTS, POINTS, WorkingMesh
from planish.errors import PlanishError
from planish.fields.arrays import as_columns, from_columns
from planish.geometry.carried import Survivors, numbers_among
from planish.geometry.model import OFFSETS, GeometryModel
from planish.memory import Array
from planish.mesh.blocks import SETS
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.problem import Changes, Problem
from planish.topology.elements import ABSENT
from planish.topology.location import Background

DISCARDED = {"both": None, "inside": OUTSIDE, "outside": INSIDE}
CHANGED_INTEGRAL = "the integral of the cell field"


class Wanted(NamedTuple):
    plan: TagPlan
    interface_tag: int
    keep: str
    field: str | None  # the floating-point vertex field that the level set is
    value: float
    tag_fields: list[str]
    notes: list[str]


@dataclass(frozen=True)
class CutSummary(AdaptSummary):
    """A cut of this mesh goes on with the `kept_sizes`, if there are any."""

    kept_sizes: KeptSizes | None = dataclasses.field(repr=False)


@dataclass(frozen=True, kw_only=True)
class _Measured(Problem):
    """Its changes were measured while the mesh still had both sides."""

    measured: Changes

    def changes(self, work: WorkingMesh) -> Changes:
        return self.measured


def _notes(run: Cutting, vertices: Any) -> Iterator[str]:
    if run.islands:
        yield "1 island was removed" if run.islands == 1 else f"{run.islands:,} islands were removed"
    if not len(vertices):
        yield "no interface is left" if run.islands else "the level crosses no cell, so there is no interface"
    if OLD_TAGS in run.problem.input.mesh.labels:
        yield f"the old materials are in the cell field {OLD_TAGS!r}; tags= or --tags gives each its own pair"
    geometry = run.problem.geometry
    if isinstance(geometry, LevelGeometry) and (off := geometry.count_off_level(run.work, vertices)):
        count = "1 vertex of the interface is" if off == 1 else f"{off:,} vertices of the interface are"
        yield f"{count} off the level, which the cells there cannot follow"


def _with_rows(device: Device, table: Any, rows: np.ndarray, example: Any) -> Any:
    if table is None:
        return like(device, rows, example)
    given = on_host(table)
    fits = np.array_equal(rows.astype(given.dtype), rows)
    return like(device, np.concatenate([given, rows.astype(given.dtype) if fits else rows]), table)


def _list_interface(device: Device, mesh: Mesh, rows: np.ndarray, tag: int) -> None:
    """Fields on facets are zero there, but for that of a deck, in which 0 is a kind of element."""
    if not len(rows):
        return
    if mesh.facets is not None and mesh.facet_tags is None:
        mesh.facet_tags = like(device, np.zeros(len(mesh.facets), np.int32), mesh.facets)
    mesh.facets = _with_rows(device, mesh.facets, rows, mesh.cells)
    mesh.facet_tags = _with_rows(device, mesh.facet_tags, np.full(len(rows), tag, np.int32), mesh.cells)
    for name, values in mesh.facet_data.items():
        blank = np.full((len(rows), *values.shape[1:]), ABSENT * (name == SETS), on_host(values).dtype)
        mesh.facet_data[name] = _with_rows(device, values, blank, values)


def _forget_discarded(device: Device, mesh: Mesh) -> None:
    """Of what names single vertices."""

    def rows(values: Any, kept: np.ndarray) -> Any:
        return None if values is None else like(device, on_host(values)[kept], values)

    if mesh.corners is not None:
        kept = on_host(mesh.corners) != ABSENT
        mesh.corners, mesh.corner_tags = rows(mesh.corners, kept), rows(mesh.corner_tags, kept)
        mesh.corner_data = {name: rows(values, kept) for name, values in mesh.corner_data.items()}
    for name in ("pinned", "required"):
        if (vertices := getattr(mesh, name)) is not None:
            setattr(mesh, name, rows(vertices, on_host(vertices) != ABSENT))


def _retag(run: Cutting, mesh: Mesh, wanted: Wanted) -> None:
    work, device = run.work, run.work.device
    cells = cells_below(work, run.shapes, ABOVE_ANY_SHAPE)
    parents, sides = (gather(device, work[each], cells) for each in (PARENTS, CELL_SIDES))
    tags = wanted.plan.tags_of(device, parents, sides, mesh.tags)
    mesh.tags = like(device, tags, mesh.cells)
    for name in mesh.cell_data.keys() & wanted.tag_fields:
        mesh.cell_data[name] = like(
            device, device.clone(tags).reshape(tuple(mesh.cell_data[name].shape)), mesh.cell_data[name]
        )


@kernel
def _follow_offsets(
    i: int, vertices: Table, gradients: Table, offsets: Table, carried: Table, levels: Table
) -> None:
    """The value that was carried is the better one, unless the cells do not resolve the field."""
    vertex = vertices[i]
    rise = dot(gradients[vertex], offsets[vertex])
    if math.isfinite(rise):
        agrees = abs(carried[vertex] - levels[i] - rise) < AGREEING * abs(rise)
        levels[i] = carried[vertex] if agrees else levels[i] + rise


def _with_level(run: Cutting, field: Any, kept: Array, on_level: Array, level: float) -> Any:
    """`field` is at the vertices that are `kept`. It gets the level on the interface's patches.

    If vertices that straddle those got it too, the next cut would take that for a larger body.
    """
    work, device = run.work, run.work.device
    values = device.full(work.vertex_count, math.nan, np.float64)  # stars still list a discarded side
    own = device.full(len(on_level), level, np.float64)
    scatter(device, as_columns(device, field).reshape((len(kept),)), kept, values)
    if run.straddles and run.has_interface:
        band = with_neighbours(device, work.stars, on_level, work.vertex_count)
        samples = Samples(values, level, device.full(1, 1, np.int32), 0)
        gradients = recover_gradients(device, Background(work.points, work.stars), samples, band)
        device.run(_follow_offsets, len(own), on_level, gradients, work[OFFSETS], values, own)
    scatter(device, own, on_level, values)
    return from_columns(device, gather(device, values, kept).reshape((len(kept), 1)), field)


def cut_result(run: Cutting, metric: Any, wanted: Wanted) -> Mesh:
    work, device, problem, gone = run.work, run.work.device, run.problem, DISCARDED[wanted.keep]
    facets = device.fetch(unlisted_facets(work, problem.input, OUTSIDE if gone == INSIDE else INSIDE))[:, :-1]
    notes = [*_notes(run, on_level := interface_vertices(work)), *wanted.notes]
    corners = gather(
        device, on_level, select_between(device, gather(device, work.classification, on_level), FIXED, FIXED)
    )
    changes = problem.changes(without_interface(work, problem.input))
    if gone:
        discard(work, gone)
        if not run.count_cells():
            raise PlanishError(
                f"no cell is {wanted.keep}, so keep={wanted.keep!r} leaves nothing; the inside is where "
                f"level_set is below {wanted.value:g}"
            )
    geometry = GeometryModel(problem.geometry.binding, problem.geometry.patches, problem.geometry.options)
    plain = copy.copy(run)
    plain.work = without_interface(work, problem.input)
    plain.problem = _Measured(**vars(dataclasses.replace(problem, geometry=geometry)), measured=changes)
    if (on_chords := points_on_chords(work)) is not None:  # where the fields are read
        plain.work.add(POINTS, on_chords)
    mesh, vertices = result(plain, metric), live_vertices(work)
    if on_chords is not None:
        mesh.points = problem.input.hand_back(
            problem.input.with_height(gather(device, work.points, vertices))
        )
    numbers = numbers_among(work, vertices)

    def renumbered(rows: Array) -> np.ndarray:
        return device.fetch(gather(device, numbers, rows))

    if model := geometry.carried(work, Survivors(vertices, device.borrow(mesh.summary.old_to_new))):
        mesh.model = dataclasses.replace(model, corners=np.union1d(model.corners, renumbered(corners)))
    _retag(run, mesh, wanted)
    _list_interface(
        device, mesh, renumbered(device.borrow(facets.ravel())).reshape(facets.shape), wanted.interface_tag
    )
    _forget_discarded(device, mesh)
    if name := wanted.field:
        mesh.point_data[name] = _with_level(run, mesh.point_data[name], vertices, on_level, wanted.value)
    notes += [note for note in mesh.summary.notes if not (gone and note.startswith(CHANGED_INTEGRAL))]
    kept = None if gone or run.sizes else kept_sizes(run, vertices, run.wanted_vertices)
    mesh.summary = CutSummary(**vars(mesh.summary) | {"notes": notes}, kept_sizes=kept)
    return mesh
