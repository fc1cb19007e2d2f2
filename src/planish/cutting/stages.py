"""The stages of a cut: divide the cells, and then make those round the interface sound."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planish.adaptation.compaction import reorder_if_scattered
from planish.adaptation.moves import snap_pending, straddle
from planish.adaptation.resizing import resize
from planish.adaptation.schedule import ADAPT, FINISHING
from planish.adaptation.sizing.following import FollowedMetric
from planish.adaptation.stages import open_cells, remove_slivers, snap
from planish.adaptation.state import Adaptation
from planish.compute import reduce
from planish.compute.rows import scatter
from planish.cutting.crossings import (
    CELL_SIDES,
    GRADIENTS,
    LEVELS,
    check_periodic,
    near_level,
    round_to_level,
    samples_on,
    touched_vertices,
    warp,
)
from planish.cutting.interface import add_interface, interface_vertices
from planish.cutting.layers.columns import (
    has_thin_rows,
    hold_thin_cells,
    hold_thin_vertices,
    thin_vertices_held,
)
from planish.cutting.layers.moves import carry_columns, warp_columns
from planish.cutting.layers.rows import close_diagonals, note_seats
from planish.cutting.level_set import LevelSet
from planish.cutting.model import with_interface, with_straddling
from planish.cutting.nearby import focus_on_interface, polish_nearby, resize_nearby, resume_sizes, review_all
from planish.cutting.noise import measure_noise, take_noise
from planish.cutting.profiles import straighten
from planish.cutting.projection import on_level
from planish.cutting.redistancing import EARLIER, fill_kinks
from planish.cutting.sides import remove_islands, take_sides
from planish.cutting.splitting import split_crossed
from planish.cutting.thin_parts import Coating, faulty_coating, refuse_missed
from planish.cutting.tuning import NOISY, SMOOTH
from planish.cutting.yielding import excuse_pending, lenient, note_pinches, repair_roughly
from planish.domain.attributes import Attribute
from planish.domain.options import Options
from planish.geometry.model import PENDING, GeometryModel
from planish.memory import Array


@dataclass(eq=False, kw_only=True)
class Cutting(Adaptation):
    """A run whose problem gains the interface on the way."""

    level_set: LevelSet
    sides: Array  # of the input's cells
    earlier: Array  # flags for the vertices of the input that an earlier cut had on its interface
    min_island: float
    tolerances: Options  # the interface's
    thin_rows: Mapping[Attribute, Array]  # see `find_thin_rows`
    islands: int = field(default=0, init=False)
    misfit: float = field(default=0.0, init=False)  # of the parabolas, on the whole
    leeways: Array | None = field(default=None, init=False)  # see `Noise`; for each patch

    def __post_init__(self) -> None:
        super().__post_init__()
        self.level_set.allow_for(self.problem.geometry.binding.patches)
        self.work.add(LEVELS, self.level_set.at_vertices)
        self.work.add(CELL_SIDES, self.sides)
        self.work.add(EARLIER, self.earlier)
        for attribute, values in self.thin_rows.items():
            self.work.add(attribute, values)
        kept = None if self.sizes else getattr(self.problem.input.mesh.summary, "kept_sizes", None)
        self.wanted_vertices = resume_sizes(self.work, kept)

    @property
    def has_interface(self) -> bool:
        return self.leeways is not None

    @property
    def straddles(self) -> bool:
        """Whether the facets are to keep the size of each side, and not their corners the level."""
        return not (self.level_set.function or self.work.is_surface or self.misfit > NOISY)

    def faulty_coating(self, discarded: int | None) -> Coating | None:
        """Noise leaves no size to be right about. An interface that is all a coating's can bear more."""
        if self.leeways is None:
            return None
        known = self.misfit <= (SMOOTH if reduce(self.work.device, self.leeways, "max") else NOISY)
        return faulty_coating(self.work, self.problem.geometry, discarded) if known else None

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
    misfit = measure_noise(work, near)
    if run.level_set.function:
        refuse_missed(work, run.level_set, run.min_island)
    else:
        run.misfit = straighten(work, near, misfit)
        if run.straddles and fill_kinks(work, near):
            near = near_level(work)
    if thin := has_thin_rows(work):
        warp_columns(run, run.level_set)
        note_seats(work)
        near = touched_vertices(work, samples_on(work))
    with thin_vertices_held(work):
        warp(run, run.level_set, near)
    round_to_level(work, run.level_set, near)
    check_periodic(work)
    split_crossed(run, run.level_set, near)
    if thin:
        close_diagonals(run)
    take_sides(work, run.level_set)
    if thin:
        carry_columns(run, run.level_set)
    run.islands = remove_islands(work, run.min_island)
    del work.attributes[LEVELS], work.attributes[GRADIENTS], work.attributes[EARLIER]


def reach_boundary(run: Cutting) -> None:
    """Vertices were put on the chords of a curved boundary. Its patches and the interface's must meet."""
    geometry = run.problem.geometry
    with thin_vertices_held(run.work):
        snap_pending(run)
        if geometry.patches and run.level_set.function:
            _snap_to_level(run, interface_vertices(run.work))
            run.use(geometry)


def model_interface(run: Cutting) -> None:
    before = run.work.device.clone(run.work.classification, run.work.vertex_count)
    noise = take_noise(run.work, first := add_interface(run))
    if first < run.work.element_count:
        given = run.work, first, run.tolerances, noise, bool(run.level_set.function)
        geometry, run.leeways = with_interface(run.problem.geometry, *given)
        note_pinches(run.work, before)
        geometry.find_offsets(run.work, run.work.classification)
        if run.straddles:
            geometry = with_straddling(geometry, run.work, first)
        if run.misfit > NOISY and not run.problem.geometry.patches:  # all that curves is noise
            geometry = lenient(geometry)
        run.use(geometry)
        run.followed = run.sizes and FollowedMetric(run.sizes, run.work, run.problem)


def hold_layers(run: Cutting) -> None:
    hold_thin_cells(run.work)


def release_layers(run: Cutting) -> None:
    """Or else their vertices on the interface would be corners of the result's model."""
    hold_thin_vertices(run.work, holding=False)


def restore_sizes(run: Cutting) -> None:
    resize_nearby(run, run.wanted_vertices)


def follow_function(run: Cutting) -> None:
    if run.has_interface and run.level_set.function:
        _snap_to_level(run, interface_vertices(run.work))


def excuse_noise(run: Cutting) -> None:
    if run.leeways is not None and run.misfit > NOISY:
        excuse_pending(run, run.leeways)


def repair_rough(run: Cutting) -> None:
    if run.has_interface:
        repair_roughly(run, None if run.level_set.function else run.leeways)
        if run.level_set.function:
            snap_pending(run)


def read_function(run: Cutting) -> None:
    run.work.add(LEVELS, run.level_set.on_device(run.work.points[: run.work.vertex_count]))


def schedule_for(level_set: LevelSet, resizing: bool) -> dict[str, tuple[Callable[[Any], None], ...]]:
    """A function is cut at the new sizes, as the old ones may miss it. Values are cut as they are given."""
    dividing = divide, reach_boundary, model_interface
    if not resizing:
        polishing = polish_nearby, follow_function, remove_slivers, excuse_noise, snap, repair_rough
        return {
            "load": (open_cells,),
            "cut": dividing,
            "resize": (hold_layers, focus_on_interface, restore_sizes),
            "polish": (*polishing, review_all, straddle, release_layers),
        }
    return {
        "load": (*ADAPT["load"], reorder_if_scattered),
        "cut": (resize, read_function, *dividing) if level_set.function else dividing,
        "resize": (resize,),
        "polish": (follow_function, *FINISHING, excuse_noise, repair_rough, straddle),
    }
