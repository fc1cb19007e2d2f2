"""Put together the mesh and the summary that `adapt` and `improve` return."""

from typing import Any, NamedTuple

from planish.adaptation.complexity import FEWEST_CELLS
from planish.adaptation.export import compact, to_mesh, vertex_map
from planish.adaptation.periodic import PeriodicState
from planish.adaptation.state import State
from planish.adaptation.summary import AdaptSummary, worst_cell
from planish.compute.rows import gather
from planish.mesh.mesh import Mesh
from planish.metric.field import STRETCHING_KEPT, with_metric_field
from planish.metric.isotropic import as_tensors
from planish.metric.packing import unpack
from planish.progress import Progress

OVER_PREDICTION = 1.6  # beyond which the user is told


class Ending(NamedTuple):
    converged: bool
    iterations: int
    predicted_cells: float
    stranded: int  # wall vertices that are off the geometry


def _notes(ending: Ending, cells: int) -> list[str]:
    notes = []
    if ending.stranded:
        notes.append(f"{ending.stranded} wall vertices could not reach the geometry without inverting a cell")
    if cells > OVER_PREDICTION * ending.predicted_cells + FEWEST_CELLS:
        notes.append(
            "there are more cells than the sizes alone ask for, because of the tolerance on curved walls, "
            "small features or held parts"
        )
    return notes


def result(state: State, phases: Progress, ending: Ending, metric: Any, with_tensors: bool) -> Mesh:
    """`metric` is as the caller gave it, and `with_tensors` says whether the working one is the caller's."""
    phases.begin("fields")
    loaded, device, counts = state.loaded, state.device, state.counts
    if isinstance(state, PeriodicState):
        state.forget_names()
    remeshed, vertices, cells = compact(state)
    worst, old_to_new = worst_cell(state, cells), vertex_map(loaded, remeshed)
    mesh, notes = to_mesh(loaded, remeshed, old_to_new)
    if isinstance(state, PeriodicState):
        mesh.periodic = state.all_pairs(vertices, old_to_new)
    tensors = None
    if state.sizing and with_tensors:
        with as_tensors(state.work) as all_rows:
            rows = gather(device, all_rows, vertices)
        mesh.point_data = with_metric_field(loaded, metric, rows, mesh.point_data)
        tensors = loaded.hand_back(unpack(device, rows, remeshed.points.shape[1]))
    elif state.sizing:
        notes.append(STRETCHING_KEPT)
    mesh.summary = AdaptSummary(
        device=device.description,
        converged=ending.converged,
        iterations=ending.iterations,
        splits=counts["split"],
        collapses=counts["collapse"],
        swaps=counts["swap"],
        predicted_cells=round(ending.predicted_cells),
        worst=worst,
        seconds=phases.seconds,
        notes=notes + _notes(ending, len(cells)),
        old_to_new=loaded.hand_back(old_to_new),
        metric=tensors,
    )
    phases.begin(None)
    return mesh
