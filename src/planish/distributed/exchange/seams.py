"""Share out the band round old cuts by seams, which are where two pieces have met.

A seam that goes to one rank is finished there. Planes would cross all seams, and leave a third of each.
"""

import heapq
from collections import Counter, defaultdict

import numpy as np

from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.partition import skewed
from planish.distributed.exchange.shard import Shard
from planish.distributed.exchange.team import Team

NO_SEAM = 0
OVERLOAD = 1.15  # of its share, which a rank takes rather than cut a seam
WIDEST = 4.0  # shares; a seam that has more would be cut into strips that are too narrow
SAMPLES = 256  # cells for each share of a seam that is cut

Strips = list[tuple[int, float]]  # of a seam: the rank that gets each, and its cells


def _seam(team: Team, lowest: np.ndarray | int, highest: np.ndarray | int) -> np.ndarray:
    return 1 + np.asarray(lowest, np.int64) * team.size + highest


def seams_at(team: Team, ids: np.ndarray) -> np.ndarray:
    """Of these vertices of this rank's piece, a number for the lowest and the highest rank that have each."""
    ends = Directory(team, ids).reduce(np.tile([-team.rank, team.rank], (len(ids), 1)), np.maximum)
    lowest, highest = -ends[:, 0], ends[:, 1]
    return np.where(lowest < highest, _seam(team, lowest, highest), NO_SEAM)


def nearest_seams(team: Team, shard: Shard, seams: np.ndarray, rings: int) -> np.ndarray:
    """For each cell, given those of the vertices. One that has none within so many rings gets its rank's."""
    directory, found = Directory(team, shard.ids), np.full(len(shard.rows), NO_SEAM)
    for _ in range(rings):
        seams, open_cells = directory.reduce(seams, np.maximum), np.flatnonzero(found == NO_SEAM)
        rows = shard.rows[open_cells]
        found[open_cells] = reached = np.maximum.reduce([seams.take(corner) for corner in rows.T])
        seams = np.zeros_like(seams)
        seams[rows[reached != NO_SEAM]] = reached[reached != NO_SEAM, None]
    return np.where(found == NO_SEAM, _seam(team, team.rank, team.rank), found)


def _dealt(counts: Counter[int], parts: int, small: float) -> dict[int, Strips]:
    """The largest seam that is left goes to the rank that has least."""
    share, strips = counts.total() / parts, defaultdict[int, Strips](list)
    loads, left = (
        [(0.0, rank) for rank in range(parts)],
        sorted((-float(n), seam) for seam, n in counts.items()),
    )
    while left:
        (load, rank), (lack, seam) = loads[0], heapq.heappop(left)
        taken = -lack if load - lack <= OVERLOAD * share or -lack <= small else share - load
        strips[seam].append((rank, taken))
        heapq.heapreplace(loads, (load + taken, rank))
        if taken < -lack:
            heapq.heappush(left, (lack + taken, seam))
    return strips


def _planes(corners: np.ndarray, strips: Strips) -> tuple[int, np.ndarray]:
    """From a sample of a seam's cells, the axis whose planes cross the fewest; and those planes."""
    ends = np.cumsum([cells for _, cells in strips])
    planes = np.quantile(corners.mean(axis=1), ends[:-1] / ends[-1], axis=0)
    crossed = (corners.min(axis=1)[:, None] < planes) & (planes < corners.max(axis=1)[:, None])
    axis = int(crossed.sum(axis=(0, 1)).argmin())
    return axis, planes[:, axis]


def by_seams(team: Team, shard: Shard, seams: np.ndarray, parts: int, small: float = 0) -> np.ndarray | None:
    """A part for each cell, given its seam; or None if those are too few. A `small` one is never cut."""
    names, places, own = np.unique(seams, return_inverse=True, return_counts=True)
    counts = Counter[int]()
    for each in team.gather(dict(zip(names.tolist(), own.tolist(), strict=True))):
        counts.update(each)
    if max(counts.values()) > max(WIDEST * (share := counts.total() / parts), small):
        return None
    strips, points = _dealt(counts, parts, small), skewed(shard.points)
    ranks = np.array([strips[seam][0][0] for seam in names.tolist()], np.int32)[places]
    cut = {seam: np.flatnonzero(seams == seam) for seam in names.tolist() if len(strips[seam]) > 1}
    step = max(int(share / SAMPLES), 1)
    samples = team.gather({seam: points[shard.rows[cells[::step]]] for seam, cells in cut.items()})
    for seam, cells in cut.items():
        axis, planes = _planes(np.concatenate([each[seam] for each in samples if seam in each]), strips[seam])
        centres = points[:, axis][shard.rows[cells]].mean(axis=1)
        ranks[cells] = np.array([rank for rank, _ in strips[seam]])[np.searchsorted(planes, centres)]
    return ranks
