"""Move chosen vertices by given steps, as far as their cells allow."""

from typing import NamedTuple

import numpy as np

from planish.adaptation.moves import smooth_listed
from planish.adaptation.state import Adaptation
from planish.adaptation.tuning import SLIVER, SURELY_UNIT
from planish.adaptation.work_lists import TO_SMOOTH
from planish.compute import Table, device_function, team_kernel
from planish.compute.kernel import Kernel
from planish.compute.primitives import Row, add_scaled, sub
from planish.domain.working import Tables, squared_at, worst_shape_at
from planish.numerics.simplex import mean_length, shape_at
from planish.numerics.tensors import times
from planish.smoothing.visit import MOVE, Visits, allowed_step, offer, take_turn
from planish.topology.elements import ABSENT
from planish.topology.stars import others_at, star

HALVINGS = 3


class Steps(NamedTuple):
    ways: Table  # for each vertex that is listed
    guard: float  # as in `Tuning`: a star's worst shape may fall, but not below this
    keeps_unit: int  # whether edges of unit length must stay so


@device_function
def _off_unit(mesh: Tables, vertex: int, point: Row, other: int) -> float:
    """The factor by which an edge would be too long or too short."""
    edge = sub(mesh.points[other], point)
    length = mean_length(squared_at(mesh, vertex, edge), squared_at(mesh, other, edge))
    return max(length, 1.0 / length)


@device_function
def _spoils_edge(mesh: Tables, vertex: int, point: Row) -> bool:
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other >= 0:
                before = _off_unit(mesh, vertex, mesh.points[vertex], other)
                if _off_unit(mesh, vertex, point, other) > max(before, SURELY_UNIT):
                    return True
    return False


@team_kernel
def _step(i: int, mesh: Tables, visits: Visits, steps: Steps) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex == ABSENT:
        return
    here, metric = mesh.points[vertex], mesh.metric[vertex]
    step = allowed_step(mesh, vertex, metric[:-1], times(metric, steps.ways[vertex]))
    bar = min(worst_shape_at(mesh, vertex, here, metric), steps.guard)
    for halving in range(HALVINGS):
        point = add_scaled(here, step, 1.0 / (1 << halving))
        sound = worst_shape_at(mesh, vertex, point, metric) >= bar
        if sound and not (steps.keeps_unit and _spoils_edge(mesh, vertex, point)):
            offer(mesh, visits, i, (MOVE, point, bar))
            return


def take_steps(run: Adaptation, plan: Kernel, setting: float, keeps_scores: bool = False) -> int:
    """Those that `plan` lists; returns how many they were. This makes no sliver, and none worse.

    With `keeps_scores`, the worst cell and the edges of unit length stay as good as they are, too.
    """
    work = run.work
    ways = work.device.empty((work.vertex_count, work.space), np.float64)
    work.device.run(plan, len(ways), work.tables, setting, ways, work[TO_SMOOTH])
    run.veto_steps(work[TO_SMOOTH])
    guard = max(shape_at(SLIVER, work.dimension), run.worst() if keeps_scores else 0.0)
    return smooth_listed(run, Steps(ways, guard, int(keeps_scores)), _step)
