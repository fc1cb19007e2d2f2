"""Fetch the cells of one distributed mesh that lie under this rank's cells of another."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, filled, sub, take
from planish.distributed.exchange.directory import GOLDEN, starts_of_runs
from planish.distributed.exchange.shard import Shard, merged, sent
from planish.distributed.exchange.team import Team
from planish.numerics.ellipsoids import greatest, least
from planish.topology.tree import Tree, after, box_of, in_leaf, tree_over

VOXEL = 2.0  # cells share a box with those of their size in a cube that is at least so many times as large


@device_function
def _meet(low: Row, high: Row, other_low: Row, other_high: Row) -> bool:
    return least(sub(high, other_low)) >= 0.0 and least(sub(other_high, low)) >= 0.0


@kernel
def _flag_overlapping(
    cell: int, points: Table, cells: Table, margin: float, tree: Tree, corners: Table, flags: Table
) -> None:
    """`corners` has the lowest and the highest corner of each box in turn."""
    low, high = box_of(take(points, cells[cell]))
    reach = filled(low, margin * greatest(sub(high, low)))
    low, high, node, flags[cell] = sub(low, reach), add_scaled(high, reach, 1.0), 1, 0
    while node:
        if _meet(low, high, tree.lows[node], tree.highs[node]):
            if node < tree.leaves:
                node *= 2
                continue
            for place in in_leaf(tree, node):
                if _meet(low, high, corners[2 * tree.order[place]], corners[2 * tree.order[place] + 1]):
                    flags[cell] = 1
                    return
        node = after(node)


def boxes_round(shard: Shard) -> np.ndarray:
    """(k, 2, d) boxes that hold all the cells and little else, and are far fewer than those."""
    if not len(shard.rows):
        return np.empty((0, 2, shard.points.shape[1]))
    lows, highs = (
        [reduce(extreme, (axis.take(corner) for corner in shard.rows.T)) for axis in shard.points.T.copy()]
        for extreme in (np.minimum, np.maximum)
    )
    levels = np.frexp(VOXEL * reduce(np.maximum, map(np.subtract, highs, lows)))[1]
    keys = levels.astype(np.uint64)
    for low in lows:
        keys = keys * GOLDEN + np.floor(np.ldexp(low, -levels)).astype(np.int64).view(np.uint64)
    order = np.argsort(keys)
    starts = np.flatnonzero(starts_of_runs(keys[order]))
    ends = [
        [extreme.reduceat(axis.take(order), starts) for axis in table]
        for extreme, table in ((np.minimum, lows), (np.maximum, highs))
    ]
    return np.ascontiguousarray(np.moveaxis(np.array(ends), 2, 0))


def cells_in(device: Device, shard: Shard, boxes: np.ndarray, margin: float) -> np.ndarray:
    """Those whose own boxes meet any of these, when widened by the share `margin` of their longest side."""
    count, corners = len(shard.rows), device.borrow(boxes.reshape(-1, boxes.shape[2]))
    rows = 2 * np.arange(len(boxes))[:, None] + (np.arange(shard.rows.shape[1]) > 0)
    tree = tree_over(
        device, corners, device.borrow(rows.astype(np.int32)), 0, device.zeros(len(boxes), np.int32)
    )
    tables, flags = map(device.borrow, (shard.points, shard.rows)), device.empty(count, np.uint8)
    device.run(_flag_overlapping, count, *tables, margin, tree, corners, flags)
    return device.fetch(select(device, flags))


class Background:
    """A distributed mesh that is only read. `margin` is that of `cells_in`."""

    def __init__(self, team: Team, device: Device, shard: Shard, margin: float) -> None:
        self._team, self._device, self._shard, self._margin = team, device, shard, margin
        own = boxes_round(shard)
        reach = margin * (own[:, 1] - own[:, 0]).max(axis=1, keepdims=True)
        bounds = (
            (own[:, 0] - reach).min(axis=0, initial=np.inf),
            (own[:, 1] + reach).max(axis=0, initial=-np.inf),
        )
        self._bounds = np.array(team.gather(bounds))

    def _requests(self, boxes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        low, high = boxes[:, 0].min(axis=0, initial=np.inf), boxes[:, 1].max(axis=0, initial=-np.inf)
        near = ((self._bounds[:, 0] <= high) & (low <= self._bounds[:, 1])).all(axis=1)
        for rank in np.flatnonzero(near).tolist():
            low, high = self._bounds[rank]
            if len(chosen := boxes[((boxes[:, 0] <= high) & (low <= boxes[:, 1])).all(axis=1)]):
                yield rank, chosen

    def under(self, shard: Shard) -> Shard:
        """Collective."""
        asked = self._team.deliver(dict(self._requests(boxes_round(shard))))
        routes = (
            (rank, cells_in(self._device, self._shard, boxes, self._margin)) for rank, boxes in asked.items()
        )
        return merged([self._shard.emptied(), *sent(self._team, self._shard, routes)])
