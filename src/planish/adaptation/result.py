"""Put together the mesh and the summary that `adapt` and `improve` return."""

from collections.abc import Iterator
from typing import Any

from planish.adaptation.export import extract, periodic_pairs, to_mesh, vertex_map
from planish.adaptation.state import Adaptation
from planish.adaptation.summary import AdaptSummary, worst_cell
from planish.adaptation.tuning import FEWEST_CELLS, OVER_PREDICTION
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, TO_SWAP
from planish.compute.rows import gather
from planish.mesh.mesh import Mesh
from planish.metric.field import with_metric_field
from planish.metric.isotropic import metric_rows
from planish.metric.packing import unpack
from planish.metric.stretching import STRETCHING_KEPT
from planish.numerics.simplex import shape_at


def _notes(run: Adaptation, cells: int, predicted: float) -> Iterator[str]:
    if stranded := len(run.problem.geometry.pending(run.work)):
        yield f"{stranded} boundary vertices could not reach the geometry without inverting a cell"
    if cells > OVER_PREDICTION * predicted + FEWEST_CELLS:
        yield (
            "there are more cells than the sizes alone ask for, because of the tolerance on curved "
            "boundaries, small features or held parts"
        )


def result(run: Adaptation, metric: Any) -> Mesh:
    """`metric` is as the caller gave it."""
    run.progress.begin("fields")
    work, input_mesh, tensors = run.work, run.problem.input, None
    remeshed, vertices, cells = extract(work)
    worst, old_to_new = worst_cell(run, cells), vertex_map(input_mesh, remeshed)
    mesh, notes = to_mesh(input_mesh, remeshed, old_to_new)
    if mesh.periodic is not None:
        mesh.periodic = periodic_pairs(input_mesh, work, vertices, old_to_new)
    if run.problem.metric and (run.sizes or metric is not None):
        rows = gather(work.device, metric_rows(work), vertices)
        mesh.point_data = with_metric_field(input_mesh, metric, rows, mesh.point_data)
        tensors = input_mesh.hand_back(unpack(work.device, rows, work.space))
    elif run.problem.metric:
        notes.append(STRETCHING_KEPT)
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
        seconds=run.progress.seconds,
        notes=[*notes, *_notes(run, len(cells), predicted)],
        old_to_new=input_mesh.hand_back(old_to_new),
        metric=tensors,
    )
    run.progress.begin(None)
    return mesh
