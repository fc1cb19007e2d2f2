"""Drop what has been removed, and number the rest along a space-filling curve, for the caches' sake."""

import numpy as np

from planish.adaptation.cavity.assess import Agenda
from planish.adaptation.cavity.elements import Ledger
from planish.adaptation.state import GROWTH, REMOVED, Register, State
from planish.compute import Table, kernel, select
from planish.compute.rows import gather
from planish.memory import Array
from planish.topology.ordering import is_scattered, reorder

UNTIDY = 2.0  # the growth of the element table at which it is worth tidying
SPARE = 1.15  # the pass that reaches that growth should still fit
POOL_ROOM = 3.0


@kernel
def _mark_live(vertex: int, origins: Table, live: Table) -> None:
    live[vertex] = origins[vertex] != REMOVED


@kernel
def _reset_checked(vertex: int, checked: Table, asked: Table, element_count: int) -> None:
    checked[vertex] = 0 if asked[vertex] else element_count


def live_vertices(state: State) -> Array:
    live = state.device.empty(state.work.vertex_count, np.uint8)
    state.device.run(_mark_live, len(live), state.register.origins, live)
    return select(state.device, live)


def is_untidy(state: State) -> bool:
    """Dead tetrahedra cost nothing while a GPU has a thread for each.

    Triangles are tidied alike on every device, since their numbering decides which lattice they settle in.
    """
    work = state.work
    if work.dimension == 3 and work.element_count <= state.device.side_by_side:
        return False
    return (
        work.element_count > UNTIDY * state.tidy_elements or work.vertex_count > UNTIDY * state.live_vertices
    )


def tidy(state: State) -> None:
    work, device, ledger = state.work, state.device, state.ledger
    new_to_old, sources = reorder(
        work, live_vertices(state), state.loaded.box, (GROWTH, SPARE * UNTIDY, POOL_ROOM)
    )
    vertices, elements = len(work.points), len(work.elements)
    kept = (gather(device, table, sources, elements) for table in ledger[:3])
    state.ledger = Ledger._make([*kept, device.zeros(elements, np.int64)])
    state.register = Register(*(gather(device, table, new_to_old, vertices) for table in state.register))
    state.agenda = Agenda(*(gather(device, table, new_to_old, vertices) for table in state.agenda))
    state.tidy_elements, state.tick = work.element_count, 1
    device.run(
        _reset_checked, work.vertex_count, state.register.checked, state.agenda.swap, work.element_count
    )


def gather_up(state: State) -> None:
    """Tidy a mesh that is still as it came, if it came in a scattered order."""
    if not any(state.counts.values()) and is_scattered(state.work, state.loaded.cell_count):
        tidy(state)
