"""Make a metric periodic: each side of a periodic wall takes the finer sizes, and grades down from them."""

import math

import numpy as np

from planish.adaptation.periodic import PeriodicState
from planish.adaptation.size_control import Steering
from planish.adaptation.state import State
from planish.compute import Table, kernel
from planish.compute.primitives import Row, add_scaled, scale
from planish.compute.rows import gather
from planish.memory import Array
from planish.metric.field import Sizing
from planish.metric.gradation import grade
from planish.metric.isotropic import as_tensors
from planish.numerics.ellipsoids import in_frame, intersection, is_definite
from planish.numerics.tensors import as_metric, diagonal

NOTICEABLE = 1.2  # a ratio of sizes across a wall
GRADATION = 1.4
COARSEST = 4.0  # extents: a size that asks for nothing


@kernel
def _ask_nothing(vertex: int, points: Table, size: float, rows: Table) -> None:
    rows[vertex] = as_metric(diagonal(points[vertex], 1.0 / (size * size)))


@kernel
def _offer(
    i: int, images: Table, originals: Table, rotation: Row, metric: Table, extra: Table, found: Table
) -> None:
    image = images[i]
    own, offered = metric[image][:-1], in_frame(originals[i][:-1], rotation)
    if not is_definite(add_scaled(scale(own, NOTICEABLE * NOTICEABLE), offered, -1.0)):
        metric[image] = as_metric(intersection(own, offered))
        extra[image] = as_metric(intersection(extra[image][:-1], offered))
        found[0] = 1


@kernel
def _tighten(vertex: int, extra: Table, metric: Table) -> None:
    metric[vertex] = as_metric(intersection(metric[vertex][:-1], extra[vertex][:-1]))


def _share(state: PeriodicState, rows: Array) -> bool:
    """Returns whether sizes differed across any wall."""
    work, device, count = state.work, state.device, state.work.vertex_count
    extra, found = device.empty((count, rows.shape[1]), np.float64), device.zeros(1, np.uint8)
    device.run(_ask_nothing, count, work.points, COARSEST * math.dist(*state.loaded.box), extra)
    for rotation, pairs in state.pairs_by_motion():
        images, originals = (device.borrow(np.ascontiguousarray(column)) for column in pairs.T)
        offers = gather(device, rows, originals), tuple(map(tuple, rotation.tolist()))
        device.run(_offer, len(pairs), images, *offers, rows, extra, found)
    if differed := bool(device.fetch(found)[0]):
        grade(work, extra, GRADATION)
        device.run(_tighten, count, extra, rows)
    return differed


class PeriodicSteering(Steering):
    """Leaves a metric alone that is periodic already. Any other is read once for each iteration."""

    def renew(self, state: State) -> None:
        super().renew(state)
        if not isinstance(state, PeriodicState):
            return
        with as_tensors(state.work) as rows:
            differed = _share(state, rows)
        if differed:
            if self.sizing is self._base:
                state.sizing = self.sizing = Sizing(state.loaded, self._base.rows)
            state.assess(moved=state.device.full(state.work.vertex_count, 1, np.uint8))
