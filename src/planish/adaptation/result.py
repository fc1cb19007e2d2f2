"""Put together the mesh and the summary that `adapt` and `improve` return."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.cavity.selection import CLAIMS
from planish.adaptation.compaction import live_vertices
from planish.adaptation.curving.changes import curved_changes
from planish.adaptation.curving.export import finish_second_order, metric_at_nodes, node_tables, with_nodes
from planish.adaptation.curving.placing import Curved
from planish.adaptation.curving.stage import Curving
from planish.adaptation.export import extract, periodic_pairs, to_mesh, vertex_map
from planish.adaptation.sizing.diagnosis import count_notes, sizing_notes
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, TO_SWAP
from planish.compute.rows import gather
from planish.domain.constraints import CONSTRAINTS, REASONS
from planish.domain.scoring import cells_below, centre_of
from planish.domain.working import FIXED, ON_CURVE, WorkingMesh
from planish.fields.vertex import Remeshed
from planish.geometry.carried import Survivors
from planish.geometry.distance import flattened_points
from planish.geometry.markers import broken_matches
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.curved import CurvedMetric
from planish.metric.field import with_metric_field
from planish.metric.isotropic import metric_rows
from planish.metric.packing import unpack
from planish.metric.stretching import STRETCHING_KEPT
from planish.numerics.simplex import mean_ratio, shape_at


class WorstCell(NamedTuple):
    cell: int
    position: tuple[float, ...]
    quality: float
    pinned_by: str


@dataclass(frozen=True)
class AdaptSummary:
    """`old_to_new` has each input vertex's new number, or -1. `metric` has the new vertices' tensors.

    `deviation` is how far the boundary has moved, and `size_change` by what share each material has grown.
    """

    device: str
    converged: bool
    iterations: int
    splits: int
    collapses: int
    swaps: int
    predicted_cells: int
    worst: WorstCell
    deviation: float
    size_change: dict[int | None, float]
    seconds: dict[str, float]
    notes: list[str]
    old_to_new: Any = field(repr=False)
    metric: Any = field(repr=False)


def _row(run: Adaptation, table: Array, number: int) -> Any:
    return run.work.device.fetch(table[number : number + 1])[0].tolist()


def _what_holds(run: Adaptation, element: int) -> str:
    work, places = run.work, []
    if reason := _row(run, work[CONSTRAINTS], element):
        return f"it is {REASONS[reason]}"
    for vertex in _row(run, work.elements, element):
        origin, dimension = _row(run, work[ORIGINS], vertex), _row(run, work.classification, vertex)
        if origin >= 0 and (reason := _row(run, run.problem.constraints.vertices, origin)):
            places.append(REASONS[reason])
        elif dimension < work.dimension:
            on_ridge = dimension == ON_CURVE and work.space == 3
            sliding = "on a ridge" if on_ridge else "on the boundary"
            places.append("at a corner" if dimension == FIXED else sliding)
    if not places:
        return "nothing holds its vertices, but no step near it gains"
    counts = ", ".join(f"{places.count(place)} {place}" for place in dict.fromkeys(places))
    return f"of its {work.dimension + 1} vertices, {counts}"


def worst_cell(run: Adaptation, cells: Array) -> WorstCell:
    """`cells` holds the working number of each cell of the result."""
    shape = run.worst()
    element = _row(run, cells_below(run.work, run.shapes, shape), 0)
    number = bisect.bisect_left(range(len(cells)), element, key=lambda cell: _row(run, cells, cell))
    quality = mean_ratio(shape, run.work.dimension)
    return WorstCell(number, centre_of(run.work, element), quality, _what_holds(run, element))


def _notes(run: Adaptation, cells: int) -> Iterator[str]:
    if stranded := len(run.problem.geometry.pending(run.work)):
        yield f"{stranded} boundary vertices could not reach the geometry without inverting a cell"
    if not (run.converged or run.sizes or run.threshold):
        yield "refining the thin cells has stopped at its limit"
    if run.followed:
        yield from sizing_notes(run)
        yield from count_notes(run, cells)


def _with_lookups(run: Adaptation, remeshed: Remeshed) -> Remeshed:
    """In a layer that is thinner than the old facets' sag, fields are read by the distance from the wall."""
    geometry, input_mesh = run.problem.geometry, run.problem.input
    layered = run.sizes and (run.sizes.layers or isinstance(run.sizes.base, CurvedMetric))
    if not (layered and geometry.patches and input_mesh.mesh.point_data) or input_mesh.is_surface:
        return remeshed
    if input_mesh.is_curved:  # its facets do not sag
        return remeshed
    return remeshed._replace(lookups=flattened_points(geometry, remeshed.points, remeshed.vertex_origins))


def _exported(
    run: Adaptation, vertices: Array, curving: Curving | None
) -> tuple[Mesh, list[str], WorstCell, Array]:
    """The mesh of these working vertices, with its notes, its worst cell and the `vertex_map`."""
    work, input_mesh = run.work, run.problem.input
    remeshed, cells = extract(work, vertices)
    if curved := curving and curving.curved:
        remeshed = with_nodes(work, curved, remeshed)
    worst, old_to_new = worst_cell(run, cells), vertex_map(input_mesh, remeshed)
    mid_nodes = curved and partial(node_tables, input_mesh, work, curved, vertices, old_to_new)
    mesh, notes = to_mesh(input_mesh, _with_lookups(run, remeshed), old_to_new, mid_nodes)
    mesh.model = run.problem.geometry.carried(work, Survivors(vertices, old_to_new))
    if mesh.periodic is not None:
        mesh.periodic = periodic_pairs(input_mesh, work, vertices, old_to_new)
    if curving:
        notes += finish_second_order(work, curving, len(vertices), mesh)
    return mesh, notes, worst, old_to_new


def _metric_at(work: WorkingMesh, vertices: Array, curved: Curved | None, count: int) -> Array:
    """So many rows: those of these working vertices, and then those of the mid-side nodes."""
    rows = gather(work.device, every_row := metric_rows(work), vertices, count)
    if curved:
        metric_at_nodes(work.device, curved, every_row, rows[len(vertices) :])
    return rows


def result(run: Adaptation, metric: Any, curving: Curving | None = None) -> Mesh:
    """`metric` is as the caller gave it. `curving` has the mid-side nodes, if the input has any.

    Memory peaks here, so each step's tables are gone before the next one's are made.
    """
    run.progress.begin("fields")
    work, input_mesh, curved, tensors = run.work, run.problem.input, curving and curving.curved, None
    work.attributes.pop(CLAIMS, None)
    changes = curved_changes(run.problem, work, curved) if curved else run.problem.changes(work)
    mesh, notes, worst, old_to_new = _exported(run, vertices := live_vertices(work), curving)
    if run.problem.metric and (run.sizes or metric is not None):
        rows = _metric_at(work, vertices, curved, len(mesh.points))
        mesh.point_data = with_metric_field(input_mesh, metric, rows, mesh.point_data)
        tensors = input_mesh.hand_back(unpack(work.device, rows, work.space))
    elif run.problem.metric:
        notes.append(STRETCHING_KEPT)
    notes += broken_matches(input_mesh, run.problem.periodicity, mesh)
    predicted = run.budget.predicted if run.budget else input_mesh.cell_count
    mesh.summary = AdaptSummary(
        device=work.device.description,
        converged=run.worst() >= shape_at(run.threshold, work.dimension) if run.threshold else run.converged,
        iterations=run.iterations or run.rounds,
        splits=run.counts[TO_SPLIT],
        collapses=run.counts[TO_COLLAPSE],
        swaps=run.counts[TO_SWAP],
        predicted_cells=round(predicted),
        worst=worst,
        **changes._asdict(),
        seconds=run.progress.seconds,
        notes=[*notes, *run.problem.notes(work), *_notes(run, len(mesh.cells))],
        old_to_new=input_mesh.hand_back(old_to_new),
        metric=tensors,
    )
    run.progress.begin(None)
    return mesh
