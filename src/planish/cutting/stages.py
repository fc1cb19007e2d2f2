"""The stages of a cut: divide the cells, and then make those round the interface sound."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from planish.adaptation import tuning as adapting
from planish.adaptation.compaction import reorder_if_scattered
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.resizing import resize
from planish.adaptation.rules import polishing_rules, resizing_rules
from planish.adaptation.schedule import ADAPT, Schedule
from planish.adaptation.sizing.following import FollowedMetric
from planish.adaptation.stages import make_room, open_cells, polish_listed, remove_slivers, repeat, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import Table, kernel, select
from planish.compute.rows import gather, scatter
from planish.cutting.crossings import (
    CELL_SIDES,
    GRADIENTS,
    LEVELS,
    check_periodic,
    near_level,
    round_to_level,
    warp,
)
from planish.cutting.interface import add_interface, interface_vertices
from planish.cutting.level_set import LevelSet
from planish.cutting.model import with_interface
from planish.cutting.projection import on_level
from planish.cutting.sides import remove_islands, take_sides
from planish.cutting.splitting import split_crossed
from planish.cutting.tuning import BIAS, ITERATIONS, LENIENCE, SETTLED
from planish.cutting.yielding import repair_roughly
from planish.domain.options import Options
from planish.domain.working import WorkingMesh
from planish.geometry.model import PENDING, GeometryModel
from planish.memory import Array
from planish.metric.isotropic import unstretched_shapes
from planish.topology.elements import ABSENT, is_cell


@dataclass(eq=False, kw_only=True)
class Cutting(Adaptation):
    """A run whose problem gains the interface on the way."""

    level_set: LevelSet
    sides: np.ndarray  # of the input's cells
    min_island: float
    tolerances: Options  # the interface's
    islands: int = field(default=0, init=False)
    first_patch: int = field(default=ABSENT, init=False)  # of the interface

    def __post_init__(self) -> None:
        super().__post_init__()
        self.work.add(LEVELS, self.level_set.at_vertices)
        self.work.add(CELL_SIDES, self.work.device.borrow(self.sides))

    @property
    def has_interface(self) -> bool:
        return self.first_patch != ABSENT

    def use(self, geometry: GeometryModel) -> None:
        self.problem = dataclasses.replace(self.problem, geometry=geometry)


def _snap_to_level(run: Cutting, vertices: Array) -> None:
    """From now on a function decides where the interface's vertices are."""
    device = run.work.device
    run.use(on_level(run.problem.geometry, run.level_set))
    scatter(device, device.full(len(vertices), 1, np.uint8), vertices, run.work[PENDING])
    snap_pending(run)


def divide(run: Cutting) -> None:
    work, near = run.work, near_level(run.work)
    warp(run, run.level_set, near)
    round_to_level(work, run.level_set, near)
    check_periodic(work)
    split_crossed(run, run.level_set, near)
    take_sides(work, run.level_set)
    run.islands = remove_islands(work, run.min_island)
    del work.attributes[LEVELS], work.attributes[GRADIENTS]


def reach_boundary(run: Cutting) -> None:
    """Vertices were put on the chords of a curved boundary. Its patches and the interface's must meet."""
    geometry = run.problem.geometry
    snap_pending(run)
    if geometry.patches and run.level_set.function:
        _snap_to_level(run, interface_vertices(run.work))
        run.use(geometry)


def model_interface(run: Cutting) -> None:
    if (first := add_interface(run)) < run.work.element_count:
        geometry, run.first_patch = with_interface(run.problem.geometry, run.work, first, run.tolerances)
        run.use(geometry)
        run.followed = run.sizes and FollowedMetric(run.sizes, run.work, run.problem)


@kernel
def _mark_cells(element: int, elements: Table, flags: Table, marks: Table) -> None:
    row, marks[element] = elements[element], 0
    if is_cell(row):
        for vertex in row:
            marks[element] |= flags[vertex] != 0


def _cells_at(work: WorkingMesh, vertices: Array) -> Array:
    device = work.device
    flags, marks = device.zeros(work.vertex_count, np.uint8), device.empty(work.element_count, np.uint8)
    scatter(device, device.full(len(vertices), 1, np.uint8), vertices, flags)
    device.run(_mark_cells, len(marks), work.elements, flags, marks)
    return select(device, marks)


def _pass_over_layers(run: Cutting, cells: Array) -> None:
    """Stretched cells other than these count as sound until the `review`, so that no repair seeks them out."""
    work, device = run.work, run.work.device
    if work.metric is not None:
        own = gather(device, run.shapes, cells)
        device.copy(unstretched_shapes(work, run.shapes), run.shapes)
        scatter(device, own, cells, run.shapes)


def resize_nearby(run: Cutting) -> None:
    """Bring the edges round the interface back to the input's sizes, and the vertices to their number."""
    work, most = run.work, 0
    focus(work, cells := _cells_at(work, interface_vertices(work)))
    _pass_over_layers(run, cells)
    for _ in range(ITERATIONS if run.has_interface else 0):
        bias = BIAS if run.live_vertices > run.problem.input.vertex_count else 1.0
        rules = resizing_rules(work.dimension, adapting.CALM, bias, LENIENCE)
        run.thresholds = rules.thresholds
        changes = repeat(run, rules.collapse, adapting.RESIZING_PASSES)
        changes += repeat(run, rules.split, adapting.RESIZING_PASSES, make_room)
        repeat(run, rules.swap, adapting.RESIZING_PASSES)
        smooth_listed(run, rules.smooth)
        snap_pending(run)
        run.iterations += 1
        run.progress.step(run.iterations)
        if changes <= SETTLED * (most := max(most, changes)):
            break


def polish_nearby(run: Cutting) -> None:
    if run.has_interface:
        rules = polishing_rules(run.work.dimension, 0.0, True)
        run.thresholds = rules.thresholds
        polish_listed(run, rules)


def follow_function(run: Cutting) -> None:
    if run.has_interface and run.level_set.function:
        _snap_to_level(run, interface_vertices(run.work))


def repair_rough(run: Cutting) -> None:
    if run.has_interface:
        repair_roughly(run, run.first_patch, yielding=not run.level_set.function)
        if run.level_set.function:
            snap_pending(run)


def read_function(run: Cutting) -> None:
    run.work.add(LEVELS, run.level_set.on_device(run.work.points[: run.work.vertex_count]))


def review(run: Cutting) -> None:
    if run.work.metric is not None:
        run.review(run.thresholds)


def schedule_for(level_set: LevelSet, resizing: bool) -> Schedule:
    """A function is cut at the new sizes, as the old ones may miss it. Values are cut where they are given."""
    dividing = divide, reach_boundary, model_interface
    if not resizing:
        polishing = polish_nearby, follow_function, remove_slivers, snap, repair_rough, review
        return {"load": (open_cells,), "cut": dividing, "resize": (resize_nearby,), "polish": polishing}
    return {
        "load": (open_cells, reorder_if_scattered),
        "cut": (resize, read_function, *dividing) if level_set.function else dividing,
        "resize": (resize,),
        "polish": (follow_function, *ADAPT["polish"], repair_rough),
    }
