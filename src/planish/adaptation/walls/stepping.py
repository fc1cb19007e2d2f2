"""Move chosen vertices by given steps, as far as their cells allow."""

from typing import NamedTuple

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.moves import smooth_listed
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_SMOOTH
from planish.compute import Table, team_kernel
from planish.compute.kernel import Kernel
from planish.compute.primitives import add_scaled
from planish.domain.working import Tables, worst_shape_at
from planish.numerics.simplex import shape_at
from planish.numerics.tensors import times
from planish.smoothing.visit import MOVE, Visits, allowed_step, offer, take_turn
from planish.topology.elements import ABSENT

HALVINGS = 3


class Steps(NamedTuple):
    ways: Table  # for each vertex that is listed
    guard: float  # as in `Tuning`: a star's worst shape may fall, but not below this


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
        if worst_shape_at(mesh, vertex, point, metric) >= bar:
            offer(mesh, visits, i, (MOVE, point, bar))
            return


def take_steps(run: Adaptation, plan: Kernel, setting: float) -> int:
    """Those that `plan` lists; returns how many they were. This makes no sliver, and none worse."""
    work = run.work
    ways = work.device.empty((work.vertex_count, work.space), np.float64)
    work.device.run(plan, len(ways), work.tables, setting, ways, work[TO_SMOOTH])
    run.veto_steps(work[TO_SMOOTH])
    return smooth_listed(run, Steps(ways, shape_at(tuning.SLIVER, work.dimension)), _step)
