"""The order of the stages, under the names of the phases that `progress=` is told."""

from collections.abc import Callable

from planish.adaptation.compaction import reorder_if_scattered
from planish.adaptation.levels import resize_coarsely
from planish.adaptation.moves import drop_offsets, straddle
from planish.adaptation.refinement import refine_thin
from planish.adaptation.resizing import lift_beside_held, renew_metric, resize
from planish.adaptation.stages import open_cells, polish, remove_slivers, search_round_worst, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.walls.centring import centre_round_aerofoil
from planish.adaptation.walls.first_row import level_first_row
from planish.adaptation.walls.knife_corners import even_knife_corners

Schedule = dict[str, tuple[Callable[[Adaptation], None], ...]]

FINISHING = (
    renew_metric,
    reorder_if_scattered,
    polish,
    remove_slivers,
    search_round_worst,
    lift_beside_held,
    centre_round_aerofoil,
    level_first_row,
    even_knife_corners,
    snap,
)
ADAPT: Schedule = {
    "load": (open_cells, drop_offsets),
    "resize": (reorder_if_scattered, resize_coarsely, resize),
    "polish": (*FINISHING, straddle),
}
IMPROVE: Schedule = {
    "load": (open_cells,),
    "polish": (reorder_if_scattered, polish, remove_slivers, snap, refine_thin),
}
IMPROVE_BELOW_THRESHOLD: Schedule = {"load": (open_cells,), "polish": (remove_slivers, snap, refine_thin)}


def follow(schedule: Schedule, run: Adaptation) -> None:
    for phase, stages in schedule.items():
        run.progress.begin(phase)
        for stage in stages:
            stage(run)
