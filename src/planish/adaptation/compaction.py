"""Drop what has been removed, and number the rest along a space-filling curve, for the caches' sake."""

import math

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.state import Adaptation
from planish.adaptation.tuning import COMPACT_AT, GROWTH, POOL_ROOM, SPARE
from planish.adaptation.work_lists import CHECKED, TO_SWAP
from planish.compute import Table, kernel
from planish.compute.rows import select_between
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.topology.elements import ABSENT
from planish.topology.ordering import is_scattered


@kernel
def _reset_checked(vertex: int, checked: Table, listed: Table, element_count: int) -> None:
    checked[vertex] = 0 if listed[vertex] else element_count


def live_vertices(work: WorkingMesh) -> Array:
    return select_between(work.device, work[ORIGINS][: work.vertex_count], ABSENT, math.inf)


def compact(run: Adaptation) -> None:
    work = run.work
    work.reorder(live_vertices(work), run.problem.input.box, (GROWTH, SPARE * COMPACT_AT, POOL_ROOM))
    run.compact_elements, run.tick = work.element_count, 1
    work.device.run(_reset_checked, work.vertex_count, work[CHECKED], work[TO_SWAP], work.element_count)


def compact_if_sparse(run: Adaptation) -> None:
    """Dead tetrahedra cost nothing while a GPU has a thread for each.

    Triangles are compacted alike on every device, since their numbering decides which lattice they settle in.
    """
    work = run.work
    growth = max(work.element_count / run.compact_elements, work.vertex_count / run.live_vertices)
    if growth > COMPACT_AT and (work.dimension == 2 or work.element_count > work.device.side_by_side):
        compact(run)


def reorder_if_scattered(run: Adaptation) -> None:
    """Of a mesh that still has the input's elements."""
    work, has_mid_nodes = run.work, run.work.vertex_count > run.live_vertices
    if not run.counts and (has_mid_nodes or is_scattered(work.device, work.points, run.problem.input.cells)):
        compact(run)
